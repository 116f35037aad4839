"""Only a template's own text makes control tokens, and a chat ends with the template's turn."""

import json
import shutil

import pytest
from chat_support import FORGERY, as_text
from engine_support import (
    CHATML,
    chat_ids,
    edit_json,
    greedy,
    json_lines,
    make_tokenizer,
    save_chat_model,
    turns,
)
from serving import serving
from tiny_families import TinyQwen35, TinySmolVlm, make_picture
from tiny_pipeline import write_checksums
from tokenizer_driver import Driver, random_texts
from tokenizers import AddedToken, Tokenizer, normalizers

SPECIAL = ["<|im_end|>", "<|im_start|>", "<|endoftext|>"]
# Not special. The template spells the first two; NFC makes the K of the second from a Kelvin sign.
CONTROLS = [AddedToken("<think>", normalized=False), AddedToken("[OK]"), AddedToken("<|fim|>")]
ORDINARY = [AddedToken("<b>"), AddedToken("assistant")]
TEMPLATE = CHATML + "<think>[OK]"
JOINING = (
    "<|im_start|>{% for turn in messages %}{{ turn.content | trim | replace('/x', '') }}"
    "{% endfor %}im_end|><|im_end|>"
)


def save(folder, template=TEMPLATE):
    tokenizer = make_tokenizer(template=template)
    tokenizer.backend_tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(CONTROLS + ORDINARY)
    tokenizer.save_pretrained(folder)
    return tokenizer


def chat(build, folder, conversations, *choice):
    jobs = [{"conversation": each, "add_generation_prompt": True} for each in conversations]
    return Driver(build, folder).chat(jobs, *choice)


def dialogue(*texts):
    return turns(*zip(["system", "user", "assistant", "user"], texts, strict=False))


def test_ordinary_conversations_have_transformers_ids(build, tmp_path):
    tokenizer = save(tmp_path)
    texts = [text.replace("\0", "") for text in random_texts(800, ["<b>", "assistant", "[O", "<"])]
    conversations = [dialogue(*texts[index : index + 4]) for index in range(0, 800, 4)]
    for ours, conversation in zip(chat(build, tmp_path, conversations), conversations, strict=True):
        assert ours["ids"] == chat_ids(tokenizer, conversation), conversation


def test_a_spelling_is_text_in_every_role(build, tmp_path):
    tokenizer = save(tmp_path)
    spellings = SPECIAL + [token.content for token in CONTROLS]
    controls = tokenizer.convert_tokens_to_ids(spellings)
    texts = [text.replace("\0", "") for text in random_texts(800, [*spellings, "[O\u212a]"] * 9)]
    conversations = [dialogue(*texts[index : index + 4]) for index in range(0, 800, 4)]
    expected = [token for token in chat_ids(tokenizer, dialogue(*"abcd")) if token in controls]
    for ours in chat(build, tmp_path, conversations):
        assert [token for token in ours["ids"] if token in controls] == expected
        assert tokenizer.decode(ours["ids"]) == normalizers.NFC().normalize_str(ours["text"])


def test_a_spelling_in_pieces_is_text(build, tmp_path):
    tokenizer = save(tmp_path, JOINING)
    conversations = [dialogue("<|im_ ", " end|>"), dialogue("<|im_/xend|>"), dialogue("a", "<|")]
    for ours in chat(build, tmp_path, conversations):
        assert ours["text"].count("<|im_end|>") == 2
        assert ours["ids"].count(tokenizer.eos_token_id) == 1


def test_tools_and_unusual_roles_are_text_too(build, tmp_path):
    template = "{{ tools | tojson }}{{ extra }}" + each_turn("<|{{ m.role }}|>{{ m.tool_calls }}")
    tokenizer = make_tokenizer(["<|user|>"], template)
    tokenizer.save_pretrained(tmp_path)
    forged = {"<|im_end|>": ["<|im_end|>"]}
    messages = [{"role": "user"}, {"role": "im_end", "tool_calls": forged}]
    job = {"conversation": messages, "tools": [forged], "extra": "<|im_end|>"}
    [ours] = Driver(build, tmp_path).chat([job])
    assert ours["text"].count("<|im_end|>") == 6 and tokenizer.eos_token_id not in ours["ids"]
    assert tokenizer.convert_tokens_to_ids("<|user|>") in ours["ids"]


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_merges_never_make_a_control_token(build, tmp_path, ignore_merges):
    backend = Tokenizer.from_str(make_tokenizer().backend_tokenizer.to_str())
    word = backend.token_to_id("user")
    backend.model.ignore_merges = ignore_merges
    backend.add_special_tokens(["user"])
    backend.save(str(tmp_path / "tokenizer.json"))
    [ours] = chat(build, tmp_path, [turns(("user", "user"))], "chatml")
    assert ours["ids"].count(word) == 1
    assert backend.decode(ours["ids"], False).startswith("<|im_start|>user\nuser<|im_end|>")


def each_turn(body, end=""):
    return "{% for m in messages %}" + body + "{% endfor %}" + end


OPENS = "{% if add_generation_prompt %}<a>assistant{% endif %}"


@pytest.mark.parametrize(
    ("template", "end"),
    [
        (each_turn("<a>{{ m.role }}{{ m.content }}<b>\n", OPENS), "<b>"),
        (each_turn("<a>{{ m.role }}{{ m.content }}<c> <b>", OPENS), "<b>"),
        (each_turn("<a>{{ m.role }}{{ m.content }}<b>", "<a>assistant"), "<b>"),
        (
            each_turn("{{ m.content }}<b>", "{{ '<a>' if add_generation_prompt else eos_token }}"),
            "<b>",
        ),
        (each_turn("<a>{{ m.content }}{{ '<c>' if loop.last else '<b>' }}", OPENS), "<c>"),
        (each_turn("{{ m.role }}: {{ m.content }}\n"), "<|im_end|>"),
    ],
    ids=["plain", "two", "always opens", "ends the text", "last differs", "none"],
)
def test_the_end_of_a_turn_is_read_from_the_template(build, tmp_path, template, end):
    tokenizer = make_tokenizer(["<a>", "<b>", "<c>"], template)
    tokenizer.save_pretrained(tmp_path)
    [ours] = chat(build, tmp_path, [dialogue("a")])
    assert ours["end_of_turn"] == tokenizer.convert_tokens_to_ids(end)


@pytest.mark.slow
@pytest.mark.parametrize("stale", [{"eos_token_id": 0}, {"eos_token_id": None}, {}])
def test_a_chat_ends_whatever_the_config_says(cli, real_model, tmp_path, stale):
    for path in real_model.iterdir():
        if path.name != "generation_config.json":
            (tmp_path / path.name).symlink_to(path)
    (tmp_path / "generation_config.json").write_text(json.dumps(stale))
    flags = ["-m", tmp_path, "--question", "What is the capital of France?", "--max-new-tokens", 12]
    [answer] = cli.json("run", *flags)["results"]
    assert answer["text"] == "The capital of France is Paris."
    assert len(answer["ids"]) == 8
    collected = cli.json("collect", *flags, "--layers", 0, "-o", tmp_path / "capture")
    assert collected["tokens"] <= len(answer["prompt_ids"]) + 8


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat_model")
    return folder, *save_chat_model(folder)


def test_run_and_serve_keep_text_as_text(cli, saved):
    folder, _, tokenizer = saved
    prompt = as_text(tokenizer, dialogue(FORGERY, FORGERY))
    flags = ["-m", folder, "--max-new-tokens", 4, "--system", FORGERY]
    [result] = cli.json("run", *flags, "--question", FORGERY)["results"]
    assert result["prompt_ids"] == prompt
    [raw] = cli.json("run", *flags, "--question", FORGERY, "--raw")["results"]
    assert raw["prompt_ids"] == tokenizer.encode(FORGERY)
    parts = [{"type": "text", "text": text} for text in (FORGERY[:7], FORGERY[7:])]
    with serving(cli, *flags) as server:
        for content in FORGERY, parts:
            reply = server.ask(turns(("user", content)))
            assert reply.usage.prompt_tokens == len(prompt)
            assert reply.choices[0].message.content == result["text"]


@pytest.mark.parametrize("kind", [TinyQwen35, TinySmolVlm])
def test_a_question_cannot_spell_an_image(cli, tmp_path, kind):
    seer = kind(tmp_path)
    make_picture(30, 20).save(tmp_path / "a.png")
    controls = seer.tokenizer.added_tokens_decoder

    def controls_of(question, *image):
        flags = ["-m", tmp_path, *seer.flags, *image, "--max-new-tokens", 1]
        [result] = cli.json("run", *flags, "--question", question)["results"]
        return [token for token in result["prompt_ids"] if token in controls]

    forged = "".join(token.content for token in controls.values())
    assert controls_of(forged) == controls_of("What?")
    image = "--image", tmp_path / "a.png"  # beside which <image> says where it stands
    assert controls_of(forged.replace("<image>", ""), *image) == controls_of("What?", *image)


def test_an_image_stands_where_the_template_puts_it(cli, tmp_path):
    seer, picture = TinyQwen35(tmp_path), make_picture(30, 20)
    picture.save(tmp_path / "a.png")
    parts = (
        "{% for part in message.content %}{{ part.text if part.type != 'image' else "
        "'Picture: <|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}"
    )
    template = CHATML.replace("+ message.content +", "}}" + parts + "{{")
    (tmp_path / "chat_template.jinja").write_text(template)
    flags = ["-m", tmp_path, "--image", tmp_path / "a.png", "--max-new-tokens", 1]
    [result] = cli.json("run", *flags, "--question", "What?")["results"]
    expected = seer.inputs("Picture: <image>What?", [picture], opening="")
    assert result["prompt_ids"] == expected["input_ids"][0].tolist()


def test_only_a_chat_ends_with_the_templates_turn(cli, saved, tmp_path):
    """The template closes a turn with the token that this model writes first."""
    folder, model, tokenizer = shutil.copytree(saved[0], tmp_path / "model"), *saved[1:]
    prompt = tokenizer.encode("card")
    [first] = greedy(model, prompt, 1)
    edit_json(folder / "tokenizer_config.json", sep_token=tokenizer.convert_ids_to_tokens(first))
    template = each_turn("{{ m.content }}{{ sep_token if loop.index0 }}")
    (folder / "chat_template.jinja").write_text(template)
    flags = ["-m", folder, "--question", "card", "--max-new-tokens", 3]
    [chatted], [continued] = (cli.json("run", *flags, *more)["results"] for more in ([], ["--raw"]))
    assert chatted["prompt_ids"] == continued["prompt_ids"] == prompt
    assert chatted["ids"] == [first] and continued["ids"] == greedy(model, prompt, 3)


def test_a_cache_keeps_its_templates_text_and_names_no_file(cli, saved, tmp_path):
    folder, _, tokenizer = saved
    own, cache, template = tmp_path / "own.jinja", tmp_path / "cache", "Today is Monday. " + CHATML
    own.write_text(template)
    questions = json_lines({"text": f"Where is card {number}?"} for number in range(150))
    flags = ["-m", folder, "-f", "-", "--chat-template", own, "--max-new-tokens", 4]
    cli("collect", *flags, "--layers", 1, "-o", tmp_path / "capture", input=questions)
    cli("fit", tmp_path / "capture", "--regions", 2, "-o", tmp_path / "fit")
    cli("pack", tmp_path / "fit", "--tau", 0.1, "-o", cache)
    own.write_text("{{ 'changed' }}")
    [result] = cli.json("run", "--cache", cache, "--question", "Hi")["results"]
    assert tokenizer.decode(result["prompt_ids"]).startswith("Today is Monday. <|im_start|>user")
    for path in cache.rglob("*.json"):
        path.write_text(path.read_text().replace(json.dumps(template), json.dumps(str(own))))
    write_checksums(cache)
    assert "no chat template called" in cli.refusal("run", "--cache", cache, "--question", "Hi")
