"""`serve`, through OpenAI's own client and through raw sockets, against `run`."""

import base64
import io
import json
import os
import random
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import openai
import pytest
from engine_support import edit_json, make_tokenizer, turns
from serving import CHAT, SYSTEM, WORDS, serving, user, wait_until
from tiny_families import TinyQwen35, TinySmolVlm, make_picture
from tiny_models import make_llama

QUESTIONS = ["Where is my card?", "Can I change my PIN?", "Ça va? 你好 🙂", 'A "quoted"\\\0 one']
ENDLESS = {"messages": user("Go on"), "max_tokens": 200_000}


def ending(reply):
    return reply.choices[0].finish_reason, reply.usage.completion_tokens


@pytest.fixture(scope="module")
def server(cli, desk):
    with serving(cli, *desk.flags, "--max-request", "1MiB") as running:
        yield running


@pytest.mark.parametrize("stream", [False, True])
def test_it_gives_the_text_of_run(server, desk, stream):
    expected = desk.texts(QUESTIONS)
    assert [server.text(question, stream) for question in QUESTIONS] == expected
    assert expected != desk.texts(QUESTIONS, "--cache", desk.cache, "--layers", "none")


def test_a_reply_has_its_usage_and_its_reason(server, desk):
    [result] = desk.run([user(QUESTIONS[0])])["results"]
    counts = (len(result["prompt_ids"]), len(result["ids"]))
    whole = server.ask(QUESTIONS[0])
    *chunks, last = server.ask(QUESTIONS[0], stream=True, stream_options={"include_usage": True})
    for usage in whole.usage, last.usage:
        assert (usage.prompt_tokens, usage.completion_tokens) == counts
        assert usage.total_tokens == sum(counts)
    assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "length"
    assert chunks[0].choices[0].delta.role == "assistant"
    assert len({chunk.id for chunk in chunks}) == 1 and chunks[0].id != whole.id
    assert server.ask("Hi", max_completion_tokens=3).usage.completion_tokens == 3
    assert [model.id for model in server.client.models.list()] == [whole.model] == ["desk"]
    assert server.client.models.retrieve("desk").id == "desk"


def test_an_answer_that_ends_by_itself_says_so(cli, desk, tmp_path):
    [result] = desk.run([user("Hi")], "-m", desk.model, "--max-new-tokens", 5)["results"]
    shutil.copytree(desk.model, tmp_path / "model")
    edit_json(tmp_path / "model/generation_config.json", eos_token_id=result["ids"][:1])
    with serving(cli, "-m", tmp_path / "model", "--log", tmp_path / "log") as server:
        assert ending(server.ask("Hi", max_tokens=1)) == ending(server.ask("Hi")) == ("stop", 1)
        endless = server.ask("Hi", max_tokens=5, extra_body={"ignore_eos": True})
        assert ending(endless) == ("length", 5)
        assert endless.choices[0].message.content == result["text"]
        assert (
            ending(server.ask("Hi", max_tokens=1, extra_body={"ignore_eos": True}))[0] == "length"
        )
    logged = [json.loads(line) for line in (tmp_path / "log").read_bytes().splitlines()]
    assert [each["finish_reason"] for each in logged] == ["stop", "stop", "length", "length"]


@pytest.mark.parametrize("exact", [[], ["--exact"]])
def test_an_answer_goes_on_to_the_end_of_the_context(cli, desk, exact):
    flags = ["--cache", desk.cache, "--max-tokens", 700, *exact]
    with serving(cli, *flags) as server:
        reply = server.ask("Hi")
        assert ending(server.ask("Hi", extra_body={"n_predict": 3})) == ("length", 3)
    assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", 700)
    assert [reply.choices[0].message.content] == desk.texts(["Hi"], *flags, "--max-new-tokens", 999)


def test_sampling_follows_the_request(server, desk):
    flags = ["--temperature", 0.9, "--top-p", 0.8, "--top-k", 30, "--repetition-penalty", 1.3]
    options = {"temperature": 0.9, "top_p": 0.8}
    options["extra_body"] = {"top_k": 30, "repetition_penalty": 1.3}
    expected = desk.texts(["Hi"], "--cache", desk.cache, *flags, "--seed", 7)
    assert [server.text("Hi", seed=7, **options)] == expected
    assert len({server.text("Hi", **options) for _ in range(3)}) == 3
    assert [server.text("Hi")] == desk.texts(["Hi"])


def test_min_p_is_obeyed(server, desk):
    texts = [server.text("Hi", seed=1, temperature=2, extra_body={"min_p": p}) for p in (0, 0.7, 1)]
    flags = [*desk.flags, "--seed", 1, "--temperature", 2, "--min-p", 0.7]
    assert texts[1:] == [*desk.texts(["Hi"], *flags), server.text("Hi")]
    assert len(set(texts)) == 3


def test_every_bit_of_a_seed_counts(server):
    seeds = [0, -1, 2**53, 2**53 + 1, -(2**53), -(2**53) - 1, 2**63 - 1, 2**63 - 2, 2**64 - 2]
    texts = [server.text("Hi", temperature=2, seed=seed) for seed in seeds]
    assert len(set(texts)) == len(seeds)
    decoys = {"user": '"seed": 1,', "metadata": {"seed": 2}, "temperature": 2, "seed": seeds[3]}
    reply = json.loads(server.send(json.dumps(HI | decoys, indent=1))[1])
    assert reply["choices"][0]["message"]["content"] == texts[3]


def test_a_request_turns_thinking_on_or_off(cli, desk):
    flags = ["-m", desk.model, "--chat-template", "qwen3", "--max-new-tokens", 6]
    expected = {on: desk.texts(["Hi"], *flags, *["--thinking"][:on])[0] for on in (False, True)}
    assert expected[False] != expected[True]
    for default in False, True:
        with serving(cli, *flags, *["--thinking"][:default]) as server:
            said = {"enable_thinking": not default}
            for fields in said, {"chat_template_kwargs": said}:
                assert server.text("Hi", extra_body=fields) == expected[not default]
                assert server.text("Hi") == expected[default]
            assert server.text("Hi", reasoning_effort="none") == expected[False]


@pytest.mark.parametrize("stream", [False, True])
def test_a_special_token_is_a_stop_string(server, desk, stream):
    tokenizer = make_tokenizer()
    options = {"max_tokens": 400, "temperature": 50, "seed": 1}
    flags = ["--cache", desk.cache, "--max-new-tokens", 400, "--temperature", 50, "--seed", 1]
    [result] = desk.run([user("Hi")], *flags)["results"]
    ids = result["ids"]
    place = next(index for index, token in enumerate(ids) if token in (0, 1))
    special, before = tokenizer.decode(ids[place]), tokenizer.decode(ids[:place])
    assert server.text("Hi", stream, stop=special, **options) == before
    assert ending(server.ask("Hi", stop=special, **options)) == ("stop", place + 1)
    assert server.text("Hi", stream, stop=before[-1] + special, **options) == before[:-1]
    for stop in special + "never", special[2:-2]:
        assert server.text("Hi", stream, stop=stop, **options) == result["text"]


def test_the_role_leaves_with_the_first_token(server):
    with server.begin({"messages": user("card " * 100_000), "stream": True}) as line:
        received = line.recv(4096)
        line.settimeout(0.3)
        with suppress(TimeoutError):
            received += line.recv(4096)
    assert received.startswith(b"HTTP/1.1 200") and b"data:" not in received
    first = server.text("Hi")[0]
    for options in {}, {"stop": first}:
        assert next(iter(server.ask("Hi", stream=True, **options))).choices[0].delta.role


@pytest.mark.parametrize("stream", [False, True])
def test_the_text_ends_before_a_stop_string(server, stream):
    whole = server.text("Hi", max_tokens=40)
    for start in range(0, len(whole) - 5, 3):
        stop = whole[start : start + 5]
        cut = server.text("Hi", stream, max_tokens=40, stop=["never", stop])
        assert cut == whole[: whole.index(stop)]
    assert server.text("Hi", stream, max_tokens=40, stop=whole[-3:] + "never") == whole
    assert server.ask("Hi", stop=whole[2:4]).choices[0].finish_reason == "stop"


def test_a_shared_prefix_is_read_once(cli, desk):
    first = turns(("system", SYSTEM * 30), ("user", "Where is my card?"))
    second = [first[0], *user("Can I change my PIN?")]
    longer = [*second, *turns(("assistant", "Yes."), ("user", "Thank you!"))]
    conversations = [first, second, longer, user("Hi"), second]
    results = desk.run(conversations)["results"]
    ids = [result["prompt_ids"] for result in results]
    common = len(os.path.commonprefix(ids[:2]))
    expected = [0, common, len(ids[1]), len(os.path.commonprefix(ids)), len(ids[1]) - 1]
    for flags, reused in ([], expected), (["--prefix-memory", "1KiB"], [0] * 5):
        with serving(cli, *desk.flags, *flags) as server:
            replies = [server.ask(each) for each in conversations]
            read = sum(map(len, ids)) - sum(reused)
            assert server.metric("calls_total", "prompt") == 3 * read
        assert [each.usage.prompt_tokens_details.cached_tokens for each in replies] == reused
        assert [each.choices[0].message.content for each in replies] == [
            result["text"] for result in results
        ]


def image_part(picture):
    data = io.BytesIO()
    picture.save(data, "PNG")
    url = "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url, "detail": "auto"}}


@pytest.mark.parametrize("family", [TinyQwen35, TinySmolVlm])
@pytest.mark.parametrize("exact", [[], ["--exact"]])
def test_images_and_recurrent_states_give_the_text_of_run(cli, desk, tmp_path, family, exact):
    seer = family(tmp_path / "model")
    flags = ["-m", seer.folder, *seer.flags, "--system", SYSTEM, "--max-new-tokens", 6]
    pictures = [[image_part(make_picture(32, 24, seed))] for seed in range(2)] + [[]]
    draw = random.Random(0)
    conversations = [
        user([*draw.choice(pictures), {"type": "text", "text": draw.choice(QUESTIONS[:3])}])
        for _ in range(24)
    ]
    expected = [result["text"] for result in desk.run(conversations, *flags)["results"]]
    with serving(cli, *flags, *exact, "--log", tmp_path / "log") as server:
        assert [server.text(each) for each in conversations] == expected
        assert server.metric("reused_tokens_total") > 20 * len(seer.tokenizer.encode(SYSTEM))
        broken = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        assert "data: URL" in server.refusal({"messages": user([broken])})
    report = cli.json("collect", *flags, "-f", tmp_path / "log", "-o", tmp_path / "capture")
    assert report["documents"] == {"read": 24, "used": 24, "dropped": 0}


def test_exact_gives_the_original_models_text(cli, desk):
    expected = desk.texts(QUESTIONS, "--cache", desk.cache, "--layers", "none")
    with serving(cli, *desk.flags, "--exact") as server:
        assert [server.text(question, stream=True) for question in QUESTIONS] == expected
        assert server.metric("hits_total") == 0
        drafted = server.metric("drafted_tokens_total")
    assert server.report["drafts"]["drafted"] == drafted


def test_the_metrics_count_as_run_does(cli, desk):
    flags = [*desk.flags, "--audit", 1]
    expected = desk.run(map(user, QUESTIONS), *flags)
    with serving(cli, *flags, "--prefix-memory", "1B") as server:
        for question in QUESTIONS:
            server.ask(question)
        for kind in "prompt", "generated":
            rate = server.metric("hits_total", kind) / server.metric("calls_total", kind)
            assert rate == pytest.approx(expected["hit_rate"][kind])
        saved = server.metric("saved_calls") / server.metric("calls_total")
        assert saved == pytest.approx(expected["work_saved"]["combined"])
        assert server.metric("audited_total") == expected["audit"]["audited"] > 0
        assert server.metric("violations_total") == expected["audit"]["violations"]
    assert server.report["answered"] == len(QUESTIONS)


def test_the_log_holds_whole_conversations(cli, desk, tmp_path):
    log = tmp_path / "log.jsonl"
    with serving(cli, *desk.flags, "--log", log, "--model-name", "alias") as server:
        answers = [server.text(question) for question in QUESTIONS]
        server.refusal({"messages": []})
        assert log.stat().st_mode & 0o777 == 0o600
        log.write_bytes(log.read_bytes() + '{"messages":[{"content":"你'.encode()[:-1])
        own = turns(("developer", "Be brief."), ("Human", "Hi"), ("gpt", "Old"))
        last = server.text(own)
        assert server.text("Hi", extra_body={"system": "Be brief."}) == last
    expected = [
        turns(("system", SYSTEM), ("user", question), ("assistant", answer))
        for question, answer in zip(QUESTIONS, answers, strict=True)
    ] + [turns(("system", "Be brief."), ("user", "Hi"), ("assistant", last))] * 2
    lines = log.read_bytes().splitlines()
    del lines[len(QUESTIONS)]
    assert list(map(json.loads, lines)) == [
        {"messages": each, "model": str(desk.model), "finish_reason": "length"} for each in expected
    ]
    collect = ["collect", "-m", desk.model, "-f", log, "--force", "-o", tmp_path / "capture"]
    report = cli.json(*collect)
    assert report["documents"]["used"] == len(expected)
    assert report["drop_reasons"] == {"a line that was cut short": 1}
    tokens = [cli.json(*collect, "--answers", how)["tokens"] for how in ("keep", "generate")]
    assert report["tokens"] == tokens[0] != tokens[1]


def test_a_full_disk_costs_no_answer(cli, desk):
    with serving(cli, "-m", desk.model, "--log", "/dev/full") as server:
        assert server.text("Hi", max_tokens=5) == server.text("Hi", max_tokens=5)
    assert server.notes.count("not being logged") == 1


def with_image(url):
    return {"messages": user([{"type": "image_url", "image_url": {"url": url}}])}


HI = {"messages": user("Hi")}
MALFORMED = [
    (b"", "not a JSON object"),
    (b'{"messages": [', "not a JSON object"),
    (b"[" * 5000, "nested more than 1000 deep"),
    (b'{"messages": "\xff"}', "UTF-8"),
    (b"[" + b"0," * 100_000 + b"0]", "JSON values"),
    ({}, '"messages" must be a list'),
    ({"messages": [1, 2]}, '"role"'),
    ({"messages": [{"role": "critic", "content": "x"}]}, '"role"'),
    ({"messages": [{"role": "user"}]}, "null content"),
    ({"messages": user(5)}, "not text"),
    ({"messages": user("\ud800")}, "surrogate"),
    ({"messages": turns(("assistant", "x"))}, "no question"),
    (HI | {"max_tokens": 0}, '"max_tokens"'),
    (HI | {"max_tokens": 1.5}, '"max_tokens"'),
    (HI | {"temperature": "hot"}, '"temperature"'),
    (HI | {"top_p": 2}, '"top_p"'),
    (HI | {"stream": "yes"}, '"stream"'),
    (HI | {"stop": [1]}, '"stop"'),
    (HI | {"seed": 1.5}, '"seed"'),
    (HI | {"seed": 2**64}, '"seed"'),
    (HI | {"seed": 1e19}, '"seed"'),
    (HI | {"min_p": 2}, '"min_p"'),
    (HI | {"ignore_eos": 1}, '"ignore_eos"'),
    (HI | {"enable_thinking": True}, '"enable_thinking"'),
    (HI | {"enable_thinking": True, "reasoning_effort": "none"}, "contradict"),
    (HI | {"chat_template_kwargs": ["today"]}, '"chat_template_kwargs"'),
    (HI | {"system": [{"type": "image", "path": "photo.png"}]}, "reads no file"),
    (HI | {"n": 129}, '"n"'),
    (HI | {"tools": [{"type": "function"}]}, '"tools"'),
    (HI | {"frequency_penalty": 3}, '"frequency_penalty"'),
    (HI | {"tools": [{"name": "a b"}]}, "letters"),
    (HI | {"tools": [{"name": "a"}] * 2}, "rename one"),
    (HI | {"tools": [{"name": "a"}], "tool_choice": {"function": {"name": "b"}}}, "not among"),
    (HI | {"logit_bias": {"card": 1}}, '"logit_bias"'),
    (HI | {"top_logprobs": 2}, '"logprobs"'),
    (HI | {"response_format": {"type": "yaml"}}, '"response_format"'),
    (with_image("photo.png"), "reads no file"),
    (with_image("data:image/png,x"), "base64"),
    (with_image("data:image/png;base64,AAAA") | {"stream": True}, "cannot read"),
]


def test_each_malformed_request_is_told_why(server):
    for body, cause in MALFORMED:
        assert cause in server.refusal(body)
    assert "no such path" in server.refusal(None, 404, path="/v1/embeddings")
    assert "POST" in server.refusal(None, 405, method="GET")


# A value that changes the answer, and one that does not.
UNSUPPORTED = {
    "add_generation_prompt": (False, True),
    "bad_words": (["card"], []),
    "chat_template": ("{{ 1 }}", None),
    "continue_final_message": (True, False),
    "dry_multiplier": (0.8, 0.0),
    "grammar": ('root ::= "a"', ""),
    "guided_choice": (["a", "b"], None),
    "include_stop_str_in_output": (True, False),
    "min_tokens": (5, 0),
    "mirostat": (2, 0),
    "modalities": (["text", "audio"], ["text"]),
    "reasoning_effort": ("high", "none"),
    "repeat_penalty": (1.1, 1.0),
    "response_format": ({"type": "json_schema"}, {"type": "text"}),
    "skip_special_tokens": (False, True),
    "stop_token_ids": ([5], []),
    "tool_choice": ("required", "auto"),
    "top_n_sigma": (1, -1),
    "truncate_prompt_tokens": (5, None),
    "typical_p": (0.9, 1),
    "use_beam_search": (True, False),
    "web_search_options": ({}, None),
}


def test_no_field_that_would_change_the_answer_is_ignored(server):
    for name, (value, _) in UNSUPPORTED.items():
        assert f'"{name}"' in server.refusal(HI | {name: value})
    neutral = {name: value for name, (_, value) in UNSUPPORTED.items()}
    neutral |= {"enable_thinking": False, "n_predict": -1, "mirostat_tau": 5, "store": True}
    assert server.text("Hi", extra_body=neutral) == server.text("Hi")


def test_harmless_extras_are_accepted(server):
    extras = {"n": 1, "tools": [], "frequency_penalty": 0, "logprobs": False, "stop": None}
    body = json.dumps(HI | extras | {"top_k": -1, "seed": -(2**63), "user": "x"}, indent=2)
    for saved in "\ufeff" + body, f" {body}\n", body.replace("\n", "\r\n") + "\r\n":
        status, reply = server.send(saved.encode())
        assert status == 200
        assert json.loads(reply)["choices"][0]["message"]["content"] == server.text("Hi")


def test_a_reply_names_its_encoding(server):
    reply = server.client.models.with_raw_response.list()
    assert reply.headers["content-type"] == "application/json; charset=utf-8"


def test_an_answer_that_is_left_out_is_empty(server):
    texts = [
        server.text([*user("Hi"), {"role": "assistant"} | content, *user("Hello?")])
        for content in ({}, {"content": None}, {"content": ""})
    ]
    assert texts == texts[2:] * 3


@pytest.mark.unsanitized(reason="they hold memory too")
def test_a_request_past_the_memory_is_told_what_to_lower(cli, desk):
    with serving(cli, "-m", desk.model, "--threads", 1, "--memory", "300MiB") as server:
        assert 'lower "max_tokens"' in server.refusal(ENDLESS)
        assert server.text("Hi", max_tokens=5)


@pytest.mark.unsanitized(reason="they hold memory too")
def test_an_answer_with_no_limit_takes_memory_as_it_grows(cli, tmp_path):
    """A token's state is 64 KiB, and the context's would be 16 GiB."""
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(tmp_path)
    shape = {
        "num_hidden_layers": 1,
        "hidden_size": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 32,
    }
    model = make_llama(
        vocab_size=len(tokenizer), max_position_embeddings=1 << 18, head_dim=256, **shape
    )
    model.lm_head.weight.data[tokenizer.eos_token_id] = 0
    model.save_pretrained(tmp_path)
    with serving(cli, "-m", tmp_path, "--memory", "160MiB") as server:
        reply = server.ask("Hi")
        assert reply.choices[0].finish_reason == "length" and reply.usage.completion_tokens > 300
        assert server.resident_bytes("VmHWM") < 160 << 20
        text = reply.choices[0].message.content
    with serving(cli, "-m", tmp_path) as server:
        assert server.text("Hi", stop=text[5:9]) == text[: text.index(text[5:9])]
        assert server.resident_bytes("VmHWM") < 100 << 20


SCARCE_MEMORY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
FILE *fopen(const char *path, const char *mode) {
    static char facts[] = "MemAvailable: 0 kB\n";
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    return strcmp(path, "/proc/meminfo") ? real(path, mode) : fmemopen(facts, strlen(facts), "r");
}
"""


@pytest.mark.unsanitized(reason="they must be loaded first")
def test_health_shows_a_change_to_a_table_that_is_too_large_to_keep(cli, desk, tmp_path):
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "scarce.so", "-ldl"]
    subprocess.run(compiler, input=SCARCE_MEMORY.encode(), check=True)
    cache = shutil.copytree(desk.cache, tmp_path / "cache")
    flags = ["--cache", cache, "--max-new-tokens", 12, "--memory", "1GiB"]
    with serving(cli, *flags, env={"LD_PRELOAD": str(tmp_path / "scarce.so")}) as server:
        assert [server.text(QUESTIONS[0])] == desk.texts(QUESTIONS[:1])
        assert server.send(path="/health", method="GET")[0] == 200
        for payload in cache.rglob("payload.bin"):
            payload.write_bytes(b"")
        server.refusal({"messages": user(QUESTIONS[0])}, 500)
        assert "restart" in server.refusal(None, 503, path="/health", method="GET")
    assert "payload.bin" in server.notes


def test_no_url_is_fetched(server):
    with socket.create_server(("127.0.0.1", 0)) as own:
        own.setblocking(False)
        url = f"http://127.0.0.1:{own.getsockname()[1]}/photo.png"
        assert "fetches no URL" in server.refusal(with_image(url))
        with pytest.raises(BlockingIOError):
            own.accept()


def test_large_requests_are_refused(cli, desk, server):
    large = json.dumps({"messages": user("x" * (8 << 20))}).encode()
    assert "--max-request" in server.refusal(large, 413)
    assert "--max-request" in server.refusal(iter([large]), 413)  # in chunks, of unknown length
    with serving(cli, "-m", desk.model, "--max-tokens", 50) as short:
        for stream in False, True:
            with pytest.raises(openai.BadRequestError) as refusal:
                short.ask("word " * 100, stream=stream)
            assert refusal.value.code == "context_length_exceeded"
        assert short.ask("Hi", max_tokens=10**9).usage.total_tokens == 50


def test_a_key_guards_all_but_health(cli, desk):
    for flags, env in (["--api-key", "secret"], {}), ([], {"MLP_CACHE_API_KEY": "secret"}):
        with serving(cli, "-m", desk.model, *flags, env=env) as server:
            for key in "secre", "secret1", "Secret":
                with pytest.raises(openai.AuthenticationError):
                    server.client.with_options(api_key=key).models.list()
            for path in CHAT, "/metrics", "/v1/models":
                server.refusal(HI, 401, path=path)
            assert server.send(path="/health", method="GET")[0] == 200
            server.client.api_key = "secret"
            assert server.ask("Hi", max_tokens=2).usage.completion_tokens == 2
        assert "secret" not in server.notes


def test_it_listens_on_loopback_and_says_why_it_cannot(cli, desk, server):
    with open("/proc/net/tcp") as sockets:
        assert f"0100007F:{server.port:04X} 00000000:0000 0A" in sockets.read()
    assert "--port" in cli.refusal("serve", "-m", desk.model, "--port", server.port, status=3)
    assert "log" in cli.refusal("serve", "-m", desk.model, "--port", 0, "--log", "absent/log")


@pytest.mark.parametrize(
    "body", [ENDLESS, ENDLESS | {"stream": True}, {"messages": user("card " * 100_000)}]
)
def test_work_stops_when_its_client_leaves(server, body):
    before = server.metric("requests_total", "abandoned")
    with server.begin(body):
        wait_until(lambda: server.metric("requests_open") == 1)
    wait_until(lambda: server.metric("requests_open") == 0)
    assert server.metric("requests_total", "abandoned") == before + 1
    assert server.ask("Hi").usage.completion_tokens == 12


def test_a_full_queue_refuses_until_a_client_leaves(cli, desk):
    with (
        serving(cli, "-m", desk.model, "--batch", 1, "--queue", 1, "--max-new-tokens", 3) as server,
        server.begin(ENDLESS) as first,
    ):
        wait_until(lambda: server.metric("requests_open") == 1)
        with server.begin(HI):
            wait_until(lambda: server.metric("requests_open") == 2)
            assert "--queue" in server.refusal(HI, 503)
        wait_until(lambda: server.metric("requests_open") == 1)
        with server.begin(HI) as third:
            first.close()
            assert third.recv(100).startswith(b"HTTP/1.1 200")


def test_slow_clients_keep_nobody_out(server):
    with ExitStack() as slow:
        for _ in range(70):
            slow.enter_context(server.begin(HI, missing=5))
        assert server.text("Hi") and server.metric("requests_open") <= 1


def test_a_request_has_a_deadline_and_its_answer_has_none(cli, desk):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: test\r\n"
    beginnings = ["POST /", f"{head}Name: ", f"{head}Content-Length: 9999\r\n\r\n"]
    with serving(cli, "-m", desk.model, "--request-timeout", 0.5) as server, ExitStack() as lines:
        patient = lines.enter_context(server.begin(ENDLESS))
        slow = [socket.create_connection(("127.0.0.1", server.port)) for _ in beginnings]
        for line, beginning in zip(slow, beginnings, strict=True):
            lines.enter_context(line).sendall(beginning.encode())
        replies = {}
        for _ in range(200):
            for line in set(slow) - set(replies):
                with suppress(BlockingIOError):
                    replies[line] = line.recv(4096, socket.MSG_DONTWAIT)
                with suppress(OSError):
                    line.send(b"a")
            if len(replies) == len(slow):
                break
            time.sleep(0.05)
        assert replies[slow[0]] == b""
        for line in slow[1:]:
            assert replies[line].startswith(b"HTTP/1.1 408")
            assert (
                json.loads(replies[line].split(b"\r\n\r\n")[1])["error"]["code"]
                == "request_timeout"
            )
        with pytest.raises(BlockingIOError):
            patient.recv(1, socket.MSG_DONTWAIT)


def test_bodies_on_their_way_share_a_bound(cli, desk):
    flags = [
        "-m",
        desk.model,
        "--batch",
        1,
        "--queue",
        0,
        "--max-request",
        "1KiB",
        "--max-new-tokens",
        1,
    ]
    large = {"messages": user("x" * 900)}

    def is_refused_beside_another():
        with server.begin(large, missing=5):
            return server.send(large)[0] == 503 and server.send(HI)[0] == 200

    with serving(cli, *flags) as server:
        wait_until(is_refused_beside_another)
        wait_until(lambda: server.send(large)[0] == 200)


def test_drift_is_judged_on_recent_traffic(cli, desk):
    draw = random.Random(1)

    def send(tokens, **options):
        for _ in range(tokens // 12):
            server.ask(" ".join(draw.choices(WORDS, k=4)), **options)
        return server.metric("drifted")

    with serving(cli, *desk.flags, "--audit", 0.05) as server:
        assert send(3600) == 0
        assert send(1200, temperature=50) == 1
        assert send(1200) == 0
    assert server.report["audit"]["drifted"] is True and "has drifted" in server.notes


def test_sixteen_clients_get_their_own_answers_in_flat_memory(server, desk):
    questions = [f"Where is card {number}?" for number in range(16)]
    expected = desk.texts(questions)
    large = json.dumps({"messages": user("x" * (2 << 20))})

    def client(number):
        draw = random.Random(number)
        for _ in range(3):
            body, cause = draw.choice(MALFORMED)
            assert cause in server.refusal(body)
            server.begin(HI | {"stream": draw.random() < 0.5}, draw.choice([0, 5])).close()
            assert server.text(questions[number], draw.random() < 0.5) == expected[number]
        server.refusal(large, 413)

    sizes = []
    for _ in range(6):
        with ThreadPoolExecutor(16) as clients:
            list(clients.map(client, range(16)))
        wait_until(lambda: server.metric("requests_open") == 0)
        sizes.append(server.resident_bytes())
    # The sanitizers hold freed memory back, and find leaks themselves.
    assert os.environ.get("MLP_CACHE_SANITIZE") or min(sizes[-2:]) < max(sizes[:2]) + (4 << 20)


def test_clients_at_once_get_what_they_get_alone(cli, desk):
    bodies = [
        {
            "messages": [{"role": "user", "content": "Where is my card? " * (1 + number % 5)}],
            "max_tokens": 5 + 3 * number,
            "ignore_eos": True,
            "temperature": number % 2,
            "seed": number,
        }
        for number in range(10)
    ]
    with serving(cli, "-m", desk.model, "--batch", 4, "--chunk", 7, "--exact") as server:

        def answer(body):
            return server.ask(body["messages"], extra_body=body).choices[0]

        alone = [answer(body) for body in bodies]
        with ThreadPoolExecutor(len(bodies)) as clients:
            assert list(clients.map(answer, bodies)) == alone
    assert len({choice.message.content for choice in alone}) > 5


def test_a_long_answer_keeps_nobody_waiting(cli, desk):
    with serving(cli, "-m", desk.model, "--max-new-tokens", 3) as server, server.begin(ENDLESS):
        wait_until(lambda: server.metric("busy_seconds_total") > 0)
        assert ending(server.ask("Hi"))[1] <= 3
        wait_until(lambda: server.metric("requests_open") == 1)
