"""`serve`, through OpenAI's own client and through raw sockets, against `run`."""

import base64
import io
import json
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from engine_support import edit_json, json_lines, make_tokenizer, turns
from serving import CHAT, serving, user, wait_until
from tiny_families import TinyQwen35, TinySmolVlm, make_picture
from tiny_models import make_llama

SYSTEM = "You can change it at any cash machine."
WORDS = ["Where", "is", "my", "card?", "PIN", "change"]
QUESTIONS = ["Where is my card?", "Can I change my PIN?", "Ça va? 你好 🙂", 'A "quoted"\\\0 one']
ENDLESS = {"messages": user("Go on"), "max_tokens": 200_000}


class Desk:
    """A chat model that never stops by itself, and its table."""

    def __init__(self, cli, folder):
        self.cli, self.model, self.cache = cli, folder / "desk", folder / "cache"
        tokenizer = make_tokenizer()
        tokenizer.save_pretrained(self.model)
        model = make_llama(vocab_size=len(tokenizer), max_position_embeddings=1 << 18)
        model.lm_head.weight.data[tokenizer.eos_token_id] = 0
        model.save_pretrained(self.model)
        draw = random.Random(0)
        lines = "".join(" ".join(draw.choices(WORDS, k=4)) + "\n" for _ in range(300))
        prompts = ["-m", self.model, "-f", "-", "--system", SYSTEM, "--max-new-tokens", 12]
        cli("build", *prompts, "--regions", 16, "--tau", 0.1, "-o", self.cache, input=lines)

    def run(self, conversations, *flags):
        lines = json_lines({"messages": each} for each in conversations)
        return self.cli.json("run", "-f", "-", *(flags or ["--cache", self.cache]), input=lines)

    def texts(self, questions, *flags):
        return [each["text"] for each in self.run(map(user, questions), *flags)["results"]]


@pytest.fixture(scope="module")
def desk(cli, tmp_path_factory):
    return Desk(cli, tmp_path_factory.mktemp("serve"))


@pytest.fixture(scope="module")
def server(cli, desk):
    with serving(cli, "--cache", desk.cache, "--max-request", "1MiB") as running:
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
    [result] = desk.run([user("Hi")], "-m", desk.model, "--max-new-tokens", 1)["results"]
    for file in desk.model.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    edit_json(tmp_path / "generation_config.json", eos_token_id=result["ids"])
    with serving(cli, "-m", tmp_path) as server:
        assert server.ask("Hi", max_tokens=1).choices[0].finish_reason == "stop"


def test_sampling_follows_the_request(server, desk):
    flags = ["--temperature", 0.9, "--top-p", 0.8, "--top-k", 30, "--repetition-penalty", 1.3]
    options = {"temperature": 0.9, "top_p": 0.8}
    options["extra_body"] = {"top_k": 30, "repetition_penalty": 1.3}
    expected = desk.texts(["Hi"], "--cache", desk.cache, *flags, "--seed", 7)
    assert [server.text("Hi", seed=7, **options)] == expected
    assert len({server.text("Hi", **options) for _ in range(3)}) == 3
    assert [server.text("Hi")] == desk.texts(["Hi"])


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
        with serving(cli, "--cache", desk.cache, *flags) as server:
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
    with serving(cli, "--cache", desk.cache, "--exact") as server:
        assert [server.text(question, stream=True) for question in QUESTIONS] == expected
        assert server.metric("hits_total") == 0
        drafted = server.metric("drafted_tokens_total")
    assert server.report["drafts"]["drafted"] == drafted


def test_the_metrics_count_as_run_does(cli, desk):
    flags = ["--cache", desk.cache, "--audit", 1]
    expected = desk.run(map(user, QUESTIONS), *flags)
    with serving(cli, *flags, "--prefix-memory", "1B") as server:
        for question in QUESTIONS:
            server.ask(question)
        for kind in "prompt", "generated":
            rate = server.metric("hits_total", kind) / server.metric("calls_total", kind)
            assert rate == pytest.approx(expected["hit_rate"][kind])
        assert server.metric("audited_total") == expected["audit"]["audited"] > 0
        assert server.metric("violations_total") == expected["audit"]["violations"]
    assert server.report["answered"] == len(QUESTIONS)


def test_the_log_holds_whole_conversations(cli, desk, tmp_path):
    log = tmp_path / "log.jsonl"
    with serving(cli, "--cache", desk.cache, "--log", log) as server:
        answers = [server.text(question) for question in QUESTIONS]
        server.refusal({"messages": []})
        assert log.stat().st_mode & 0o777 == 0o600
        log.write_bytes(log.read_bytes()[:-1])  # as an editor may leave it
        own = turns(("developer", "Be brief."), ("user", "Hi"), ("assistant", "Old"))
        last = server.text(own)
    expected = [
        turns(("system", SYSTEM), ("user", question), ("assistant", answer))
        for question, answer in zip(QUESTIONS, answers, strict=True)
    ] + [turns(("system", "Be brief."), ("user", "Hi"), ("assistant", last))]
    assert [json.loads(line)["messages"] for line in log.read_bytes().splitlines()] == expected
    report = cli.json("collect", "-m", desk.model, "-f", log, "-o", tmp_path / "capture")
    assert report["documents"]["used"] == len(expected)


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
    ({"messages": [{"role": "tool", "content": "x"}]}, '"role"'),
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
    (HI | {"n": 2}, '"n"'),
    (HI | {"tools": [{"type": "function"}]}, '"tools"'),
    (HI | {"frequency_penalty": 0.5}, '"frequency_penalty"'),
    (HI | {"response_format": {"type": "json_object"}}, '"response_format"'),
    (with_image("photo.png"), "reads no file"),
    (with_image("data:image/png,x"), "base64"),
    (with_image("data:image/png;base64,AAAA") | {"stream": True}, "cannot read"),
]


def test_each_malformed_request_is_told_why(server):
    for body, cause in MALFORMED:
        assert cause in server.refusal(body)
    assert "no such path" in server.refusal(None, 404, path="/v1/embeddings")
    assert "POST" in server.refusal(None, 405, method="GET")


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


@pytest.mark.skipif(bool(os.environ.get("MLP_CACHE_SANITIZE")), reason="they hold memory too")
def test_a_request_past_the_memory_is_told_what_to_lower(cli, desk):
    with serving(cli, "-m", desk.model, "--threads", 1, "--memory", "300MiB") as server:
        assert 'lower "max_tokens"' in server.refusal(ENDLESS)
        assert server.text("Hi", max_tokens=5)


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
    with serving(cli, "-m", desk.model, "--queue", 1) as server, server.begin(ENDLESS) as first:
        wait_until(lambda: server.metric("requests_open") == 1)
        with server.begin(HI):
            wait_until(lambda: server.metric("requests_open") == 2)
            assert "--queue" in server.refusal(HI, 503)
        wait_until(lambda: server.metric("requests_open") == 1)
        with server.begin(HI) as third:
            first.close()
            assert third.recv(100).startswith(b"HTTP/1.1 200")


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
