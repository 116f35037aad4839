"""Calls as Transformers renders them are taken by the grammar, and parsed back."""

import json

import pytest
from schemas import FLAG, TEXT, follow, of, record, tool, validate
from tool_templates import TEMPLATES
from transformers.utils.chat_template_utils import render_jinja_template

PLACE = record(
    ["city"],
    city=TEXT,
    unit={"enum": ["C", "F"]},
    days=of("array", items=TEXT),
    note={"anyOf": [TEXT, of("null")]},
)
TOOLS = [tool("weather", PLACE), tool("weather.now"), tool("set", record(on=FLAG))]
CALLS = [
    ("weather", {"city": 'São "P"\n}\\', "unit": "F", "days": ["]}", "\n</parameter>\n"]}),
    ("weather.now", {}),
    ("weather", {"city": "null", "note": None}),
    ("weather", {"city": "", "note": "nullify"}),
]


def written(template, calls):
    """What the template makes of an answer with these calls."""

    def render(answer):
        turns = [{"role": "user", "content": "Hi"}, {"role": "assistant"} | answer]
        tokens = {"bos_token": "<s>", "eos_token": "</s>"}
        return render_jinja_template([turns], TOOLS, chat_template=template, **tokens)[0][0]

    listed = [
        {"id": "a1b2c3d4e", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in calls
    ]
    before, after = render({"content": "WORD"}).split("WORD")
    whole = render({"content": "", "tool_calls": listed})
    return whole.removeprefix(before.rstrip()).removesuffix(after).strip()


def calls_in(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


@pytest.mark.parametrize("name", TEMPLATES)
def test_calls_come_back_as_they_were_written(build, name):
    lists = [[call] for call in CALLS] + [CALLS] * (name != "bare")
    texts = [written(TEMPLATES[name], calls) for calls in lists]
    wrong = [texts[1].replace(".now", ".then"), texts[2].replace("city", "town"), texts[1] + "!"]
    job = {"template": TEMPLATES[name], "tools": TOOLS, "texts": texts + wrong}
    for result in follow(build, [job, job | {"must_call": True}, job | {"schema": FLAG}]):
        assert result["accepted"] == [True] * len(texts) + [False] * len(wrong)
        messages = result["messages"][: len(texts)]
        assert [calls_in(each) for each in messages] == lists
        assert {each["content"] for each in messages} == {None}


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name != "members"])
def test_every_call_of_the_grammar_is_valid(build, name):
    job = {"template": TEMPLATES[name], "tools": TOOLS, "must_call": True}
    [result] = follow(build, [job | {"samples": 40}])
    [result] = follow(build, [job | {"texts": result["samples"]}])
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
    calls = [call["function"] for each in result["messages"] for call in each["tool_calls"]]
    assert {call["name"] for call in calls} == set(schemas)
    for call in calls:
        validate(call["arguments"], schemas[call["name"]])


def parts(build, text, **job):
    [result] = follow(build, [job | {"texts": [text]}])
    [message] = result["messages"]
    assert result["accepted"] == [True]
    return message.get("reasoning_content"), message["content"], calls_in(message)


def test_text_and_reasoning_are_told_from_calls(build):
    job = {"template": TEMPLATES["tags"], "tools": TOOLS}
    call = written(job["template"], CALLS[1:2])
    assert parts(build, "a <cal <ca \n", **job) == (None, "a <cal <ca \n", [])
    assert parts(build, f"Wait <\n\n{call}", **job) == (None, "Wait <", CALLS[1:2])
    thought = f"Should I write <call>?\n</think>\n\n{call}"
    expected = "Should I write <call>?", None, CALLS[1:2]
    assert parts(build, thought, reasoning=2, **job) == expected
    assert parts(build, "<think>\n" + thought, reasoning=1, **job) == expected
    assert parts(build, "<thin", reasoning=1) == (None, "<thin", [])
    assert parts(build, "Hm </thi", reasoning=2) == ("Hm </thi", "", [])
    assert parts(build, 'x</think>\n"<call>"', reasoning=2, schema=TEXT, **job) == (
        "x",
        '"<call>"',
        [],
    )


def test_json_is_no_call_where_calls_have_no_mark(build):
    job = {"template": TEMPLATES["bare"], "tools": TOOLS}
    for text in 'Say {"name": "set"}', '{"nam": 1}', " \n":
        assert parts(build, text, **job) == (None, text, [])
    text = '{"name": "set"}'
    assert parts(build, text, schema=record(name=TEXT), **job) == (None, text, [])


@pytest.mark.slow
def test_the_calls_of_published_templates_are_learnt(build, published_templates):
    for name in "qwen2_5", "qwen3", "qwen3_5_think", "llama3_1", "llama3_2", "glm4moe":
        template = published_templates[name]
        lists = [[call] for call in CALLS] + [CALLS] * ("llama" not in name)
        job = {"template": template, "tools": TOOLS, "bos_token": "<s>", "eos_token": "</s>"}
        [result] = follow(build, [job | {"texts": [written(template, each) for each in lists]}])
        assert all(result["accepted"]), name
        assert [calls_in(each) for each in result["messages"]] == lists, name
