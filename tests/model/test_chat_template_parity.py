"""Chat templates against Transformers' apply_chat_template."""

import json
import random
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from engine_support import CHATML, turns
from network import without_network
from published_templates import PACKAGE, VERSION
from tokenizer_driver import Driver, Refused, random_texts
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
NOON = 1_750_000_000
HELLO = turns(("user", "Hello"))
SYSTEM = turns(("system", ' Be "brief" & it\'s <fine>.\n'))
DIALOGUE = turns(
    ("user", "Où est ma carte ?\n\n1. 我的卡 😀 "),
    ("assistant", "\nIt left on Monday. "),
    ("user", "And 1,205 of 3.5 more at 9:30?"),
    ("assistant", "Soon."),
)
THOUGHTS = [
    [*HELLO, {"role": "assistant", "content": "Hi.", "reasoning_content": "\nA greeting. "}],
    [*HELLO, *turns(("assistant", "<think>\nA greeting.\n</think>\n\nHi."))],
]
PARAMETERS = {
    "city": {"type": "string", "description": 'Such as "Zürich" <or> O\'Hare'},
    "days": {"type": "integer", "description": "Ahead", "minimum": 0.5, "default": 1},
    "unit": {"type": "string", "description": "Of heat", "enum": ["C", "F"], "nullable": True},
    "hours": {"type": "array", "description": "When", "items": {"type": "number"}},
    "near": {
        "type": "object",
        "description": "A place",
        "properties": {"x": {"type": "boolean", "description": "Exact"}},
        "required": ["x"],
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Gives the {name}.\nAnywhere.",
            "parameters": {"type": "object", "properties": own, "required": list(own)[:1]},
        },
    }
    for name, own in [("weather", PARAMETERS), ("time", {})]
]
ARGUMENTS = {"city": 'Zürich\'s "HB"', "days": 2, "hours": [1.5, None], "near": {"x": True}}


def tool_use(*arguments, **answer):
    ids = [f"call0000{index}" for index in range(len(arguments))]
    calls = [
        {"id": id, "type": "function", "function": {"name": "weather", "arguments": each}}
        for id, each in zip(ids, arguments, strict=True)
    ]
    results = [
        {"role": "tool", "content": '{"C": 3}', "tool_call_id": id, "name": "weather"} for id in ids
    ]
    return [*HELLO, {"role": "assistant", "tool_calls": calls, **answer}, *results]


def job(conversation, opens=True, thinks=False, **more):
    return dict(
        conversation=conversation, add_generation_prompt=opens, enable_thinking=thinks, **more
    )


JOBS = [
    *(job(chat, True, thinks) for chat in [HELLO, SYSTEM + HELLO] for thinks in (False, True)),
    *(
        job(start + DIALOGUE[:count], count % 2 == 1)
        for start in ([], SYSTEM)
        for count in (2, 3, 4)
    ),
    *(job(chat, False, thinks) for chat in THOUGHTS for thinks in (False, True)),
    *(job(chat + DIALOGUE[2:3], True, True) for chat in THOUGHTS),
    job(SYSTEM + HELLO, tools=TOOLS),
    job(tool_use(ARGUMENTS, content=""), tools=TOOLS),
    job(
        tool_use(ARGUMENTS, {}, content="Wait.", reasoning_content="Ask."), thinks=True, tools=TOOLS
    ),
    job(SYSTEM + tool_use(json.dumps(ARGUMENTS), content=None) + DIALOGUE[1:3], tools=TOOLS),
    job(tool_use(ARGUMENTS)[:2], False, tools=TOOLS),
    job(HELLO, reasoning_effort="low", thinking=True, documents=[{"title": "a", "text": "b"}]),
    job(HELLO, tools=TOOLS[1:], functions="[]", datetime="Monday"),
    job(
        turns(
            (
                "user",
                [
                    {
                        "type": "text",
                        "text": "Hi",
                        "source_lang_code": "en",
                        "target_lang_code": "de_DE",
                    }
                ],
            )
        )
    ),
    job(turns(("user", [{"type": "image"}, {"type": "text", "text": "What?"}]))),
]


@pytest.fixture(autouse=True)
def one_date(monkeypatch):
    class Stopped(datetime):
        @classmethod
        def now(cls):
            return cls.fromtimestamp(NOON)

    monkeypatch.setattr(chat_template_utils, "datetime", Stopped)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(NOON))


@pytest.fixture(scope="module")
def theirs():
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **TOKENS)

    def theirs(template, job):
        """None if it fails."""
        try:
            return tokenizer.apply_chat_template(chat_template=template, tokenize=False, **job)
        except Exception:
            return None

    return theirs


@pytest.fixture
def driver(build, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(TOKENS))
    return Driver(build, tmp_path)


def write(driver, template, name="chat_template.jinja"):
    path = driver.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        template.encode() if isinstance(template, str) else json.dumps(template).encode()
    )
    return path


def texts(results):
    return [each["text"] if each["fault"] is None else None for each in results]


def in_parts(job):
    def turn(given):
        text = given.get("content")
        return (
            given | {"content": [{"type": "text", "text": text}]}
            if isinstance(text, str)
            else given
        )

    return job | {"conversation": list(map(turn, job["conversation"]))}


def as_it_takes_them(theirs, template, jobs):
    """A processor's template may show a message only if its content is a list of parts."""
    shows = [
        "Why?" in (theirs(template, form(job(turns(("user", "Why?"))))) or "")
        for form in (dict, in_parts)
    ]
    return list(map(in_parts, jobs)) if shows == [False, True] else jobs


@pytest.fixture(scope="module")
def llama_cpp_templates(build):
    folder = build / "downloads" / f"{PACKAGE}-{VERSION}"
    if not folder.exists():
        try:
            subprocess.run(
                [sys.executable, Path(__file__).with_name("published_templates.py"), folder],
                check=True,
            )
        except subprocess.CalledProcessError as error:
            without_network(PACKAGE, error)
    return {path.stem: path.read_bytes().decode() for path in sorted(folder.iterdir())}


def assert_all_render(driver, theirs, templates):
    """Each conversation gives Transformers' text, or fails there too."""
    rendered = []
    for name, template in templates.items():
        write(driver, template)
        results = driver.render(JOBS)
        expected = [theirs(template, each) for each in as_it_takes_them(theirs, template, JOBS)]
        for index, (ours, text) in enumerate(zip(texts(results), expected, strict=True)):
            assert ours == text, (name, index, results[index]["cause"])
        rendered += [name] * any(expected)
    return rendered


@pytest.mark.slow
def test_the_templates_of_llama_cpp(driver, theirs, llama_cpp_templates):
    assert len(llama_cpp_templates) == 82  # the folder's 83rd file is a README
    rendered = assert_all_render(driver, theirs, llama_cpp_templates)
    # Four are for speech, and call functions that only llama.cpp has.
    assert [name[-4:] for name in llama_cpp_templates if name not in rendered] == ["-tts"] * 4


def dialogues(count):
    """In the order that strict templates ask for. Some logged answers hold reasoning."""
    draw = random.Random(1)
    words = [text.replace("\0", "") for text in random_texts(200, ["%s", "{{ x }}"])]
    for _ in range(count):
        roles = ["system"] * draw.randrange(2) + (["user", "assistant"] * 3)[: draw.randint(1, 6)]
        chat = [{"role": role, "content": draw.choice(words)} for role in roles]
        for turn in chat:
            if turn["role"] == "assistant" and draw.random() < 0.5:
                turn["content"] = f"<think>\n{draw.choice(words)}\n</think>\n\n{turn['content']}"
            if turn["role"] == "assistant" and draw.random() < 0.3:
                turn["reasoning_content"] = f"\n {draw.choice(words)}"
        yield chat


@pytest.mark.slow
def test_a_name_gives_the_text_of_its_familys_template(driver, theirs, published_templates):
    names = {"llama3.1": "llama3_1", "qwen2": "qwen2_5", "qwen3.5": "qwen3_5_think"}
    names |= {name: name for name in ["smollm2", "llama3", "qwen3", "smolvlm"]}
    modes = [(False, False), (True, False), (True, True)]
    jobs = [job(chat, *mode) for chat in dialogues(40) for mode in modes]
    templates = {name: published_templates[file] for name, file in names.items()}
    for name, template in (templates | {"chatml": CHATML}).items():
        expected = [theirs(template, each) for each in as_it_takes_them(theirs, template, jobs)]
        assert None not in expected
        assert texts(driver.render(jobs, name)) == expected, name


def answers(result):
    """Each answer's words, and what follows them."""
    text = result["text"].encode()
    return [
        (text[first:end].decode(), text[end:limit].decode())
        for first, end, limit in result["answers"]
    ]


@pytest.mark.slow
def test_answers_are_found_in_every_published_template(driver, llama_cpp_templates):
    chat = turns(("user", "One?"), ("assistant", "Two"), ("user", "Three?"), ("assistant", "Four"))
    emptied = [*chat[:3], *turns(("assistant", ""))]
    found = 0
    for name, template in llama_cpp_templates.items():
        write(driver, template)
        whole, opened, empty = driver.render([job(chat, False), job(chat[:3]), job(emptied, False)])
        if all(turn["content"] in whole["text"] for turn in chat):
            found += 1
            for (words, _), turn in zip(answers(whole), chat[1::2], strict=True):
                assert words.endswith(turn["content"]) and "?" not in words, name
            if whole["text"].startswith(opened["text"]):
                assert whole["answers"][-1][0] >= len(opened["text"].encode()), name
            assert all("?" not in words for words, _ in answers(empty)), name
    assert found >= 70


def test_answers_are_found_where_earlier_turns_are_rewritten(driver):
    write(
        driver,
        "{% for turn in messages if turn.role != 'system' %}{% if turn.role == 'user' %}"
        "[{{ messages[0].content if loop.revindex <= 2 }}{{ turn.content }}]"
        "{% else %}{{ '<final>' if loop.last }} {{ turn.content | upper }}</s>{% endif %}"
        "{% endfor %}",
    )
    chat = turns(("system", "s"), *[("user", "q"), ("assistant", "é")] * 2)
    silent = chat[:2] + turns(("assistant", "")) + chat[3:]
    spoken, unspoken = driver.render([job(chat, False), job(silent, False)])
    assert spoken["text"] == "[q] É</s>[sq]<final> É</s>"
    assert answers(spoken) == [(" É", "</s>["), ("<final> É", "</s>")]
    assert answers(unspoken)[0] == (" ", "</s>[")


def test_a_familiar_template_keeps_its_own_opening(driver):
    opening = "{{ bos_token }}{{ image_token }}<|im_start|>system\nI am Zoé.<|im_end|>\n"
    write(driver, opening + CHATML)
    write(
        driver, TOKENS | {"extra_special_tokens": {"image_token": "<i>"}}, "tokenizer_config.json"
    )
    assert texts(driver.render([job(HELLO, False)])) == [
        "<s><i><|im_start|>system\nI am Zoé.<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n"
    ]


def test_order_of_files(driver):
    def chosen():
        return texts(driver.render([job(HELLO), job(HELLO, tools=TOOLS)]))

    with pytest.raises(Refused, match="no chat template.*--chat-template.*--raw.*input_ids"):
        chosen()
    write(driver, {"chat_template": "legacy"}, "chat_template.json")
    assert chosen() == ["legacy"] * 2
    named = [{"name": "default", "template": "usual"}, {"name": "tool_use", "template": "tools"}]
    write(driver, {"chat_template": named}, "tokenizer_config.json")
    assert chosen() == ["usual", "tools"]
    write(driver, "file")
    assert chosen() == ["file"] * 2
    write(driver, "more", "additional_chat_templates/tool_use.jinja")
    assert chosen() == ["file", "more"]
    write(driver, {"vision_config": {}}, "config.json")
    assert chosen() == ["legacy"] * 2
    write(driver, {"chat_template": "processor"}, "processor_config.json")
    assert chosen() == ["processor"] * 2


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (
            "a\n{{ messages[0].content | wordwrap }}",
            'line 2: the filter "wordwrap" is not supported',
        ),
        (CHATML[:50], "line 1: a tag has no end"),
    ],
)
def test_a_template_that_we_cannot_run_is_refused_with_a_remedy(driver, theirs, template, cause):
    write(driver, template)
    with pytest.raises(Refused, match=f"chat_template.jinja, {cause}; give --chat-template"):
        driver.render([])
    assert texts(driver.render([job(HELLO)], "chatml")) == [theirs(CHATML, job(HELLO))]


def test_the_flag_takes_a_file(driver):
    path = write(
        driver, '\ufeff{{ "" }}{{ bos_token }}\r\n{{ messages[0].content }}\r\n', "mine.txt"
    )
    assert texts(driver.render([job(HELLO)], path)) == ["<s>\nHello"]
    with pytest.raises(Refused, match='no file and no template called "alpaca"'):
        driver.render([], "alpaca")
    with pytest.raises(Refused, match="other.json: is no Jinja template"):
        driver.render([], write(driver, {"chat_template": CHATML}, "other.json"))
    with pytest.raises(Refused, match="mine.txt, line 1: expected endif"):
        driver.render([], write(driver, "{% if a %}", "mine.txt"))
