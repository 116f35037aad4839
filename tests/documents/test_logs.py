"""Conversations as APIs, gateways and datasets log them."""

import json

import pytest
from document_reader import json_lines, table
from logged_conversations import LOGS, TOOLS, openai, turn

USER, ANSWER = turn("user", "Hi"), turn("assistant", "Hello.")


def read_one(reader, record, *flags):
    [document] = reader.documents("a.jsonl", json.dumps(record), *flags)
    return document


def as_table(records):
    names = list({name: None for record in records for name in record})
    cells = [[record.get(name, "") for name in names] for record in records]
    return table(
        [names, *([c if isinstance(c, str) else json.dumps(c) for c in row] for row in cells)]
    )


def call(name="f", arguments=None, **more):
    function = {"name": name, "arguments": {} if arguments is None else arguments}
    return more | {"type": "function", "function": function}


@pytest.mark.parametrize("name", LOGS)
def test_every_log_gives_the_same_conversations(reader, name):
    expected = openai(arguments_as=dict, has_ids=name != "sharegpt")
    assert reader.documents("a.jsonl", json_lines(LOGS[name])) == expected
    assert reader.documents("-", json.dumps(LOGS[name], indent=1)) == expected
    assert reader.documents("a.csv", as_table(LOGS[name])) == expected


@pytest.mark.parametrize(
    ("given", "read"),
    [
        (
            {"tool_calls": [call(arguments='{"a": [1]}', id="c")]},
            [call(arguments={"a": [1]}, id="c")],
        ),
        ({"tool_calls": [call(arguments="")]}, [call()]),
        ({"tool_calls": [call(arguments='{"cut')]}, [call(arguments='{"cut')]),
        ({"tool_calls": json.dumps([{"name": "f"}, {"name": "g"}])}, [call("f"), call("g")]),
        ({"function_call": {"name": "f", "arguments": "{}"}, "tool_calls": None}, [call()]),
    ],
)
def test_tool_calls(reader, given, read):
    document = read_one(reader, {"messages": [USER, turn("assistant", None, **given)]})
    assert document == {"messages": [USER, turn("assistant", "", tool_calls=read)]}


@pytest.mark.parametrize("role", ["tool", "function", "ipython", "observation"])
def test_tool_results(reader, role):
    result = turn(role, [{"type": "text", "text": "7"}], name="f", tool_call_id="c")
    assert read_one(reader, {"messages": [USER, result]})["messages"][1] == result | turn(
        "tool", "7"
    )


def test_tools_and_template_variables(reader):
    bare = [tool["function"] | {"strict": None} for tool in TOOLS]
    expected = {"messages": [USER], "tools": TOOLS, "chat_template_kwargs": {"think": False}}
    for record in expected, expected | {"tools": bare}:
        assert read_one(reader, record) == expected
        assert reader.documents("a.csv", as_table([record])) == [expected]
    unrelated = {"messages": [USER], "tools": "hammer", "chat_template_kwargs": {}}
    assert read_one(reader, unrelated) == {"messages": [USER]}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (
            {"messages": [USER | {"tool_calls": [call()]}]},
            "a tool call that is not the assistant's",
        ),
        ({"messages": [USER], "tools": {"name": "f"}}, "tools that are not a list"),
        ({"messages": [USER], "chat_template_kwargs": [1]}, "are not an object"),
        ({"messages": [USER], "tools": [{"name": "f\0"}]}, "a NUL or half of a surrogate pair"),
        ({"messages": [USER, {"from": "function_call", "value": "f(1)"}]}, "without a name"),
        ({"messages": [USER, {"from": "function_call", "value": "[]"}]}, "without a name"),
        ({"conversations": [{"from": "critic", "value": "Hi"}]}, "the unknown role `critic`"),
        ({"messages": [USER, turn("assistant", [{"type": "server_tool_use"}])]}, "tool call"),
        ({"instruction": "", "input": "", "output": "So."}, "empty text"),
    ],
)
def test_unusable_logs(reader, record, reason):
    assert reason in read_one(reader, record)["unusable"]


def test_results_come_before_the_users_other_parts(reader):
    parts = [{"type": "tool_result", "tool_use_id": "c"}, {"type": "text", "text": "Hi"}]
    document = read_one(reader, {"messages": [turn("user", parts)]})
    assert document == {"messages": [turn("tool", "", tool_call_id="c"), USER]}


def test_anthropics_thinking_and_images(reader):
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hello."}]
    document = read_one(reader, {"messages": [turn("user", [image]), turn("assistant", parts)]})
    assert document["messages"] == [turn("user", "<image>"), ANSWER | {"reasoning_content": "Hm."}]


def test_alpaca(reader):
    records = [
        {"instruction": "Hi", "input": "", "output": "Hello."},
        {"instruction": "Add.", "input": "1 2", "output": '{"body": "3"}', "system": "Count."},
        {"instruction": "Why?", "context": "It broke.", "history": [["Hi", "Hello."]]},
    ]
    sum_up = [turn("user", "Add.\n\n1 2"), turn("assistant", '{"body": "3"}')]
    for name, content in ("a.json", json.dumps(records)), ("a.csv", as_table(records)):
        assert [each["messages"] for each in reader.documents(name, content)] == [
            [USER, ANSWER],
            [turn("system", "Count."), *sum_up],
            [USER, ANSWER, turn("user", "Why?\n\nIt broke.")],
        ]
        texts = reader.documents(name, content, "--column", "instruction")
        assert texts == [{"text": record["instruction"]} for record in records]


def test_title_rows_above_a_log(reader):
    content = "Export of March,\n,\n" + as_table([{"id": 1, "request": {"messages": [USER]}}])
    for flags in [], ["--column", "request.messages"]:
        assert reader.documents("a.csv", content, *flags) == [{"messages": [USER]}]


def test_a_usual_field_outranks_a_logs(reader):
    records = [{"instruction": "a", "body": {"messages": [USER]}}, {"input_ids": [1]}]
    found = reader.documents("a.jsonl", json_lines(records))
    assert found == [{"unusable": "missing field"}, {"input_ids": [1]}]
    for record in {"conversation": "c-17"}, {"input": "Hi"}:
        assert "--column" in reader.refusal("a.jsonl", json.dumps(record))


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"message": ANSWER, "finish_reason": "length"}, {"message": USER}]},
        {"message": ANSWER, "done_reason": "length"},
        ANSWER | {"stop_reason": "max_tokens"},
        {
            "output": [ANSWER | {"type": "message"}],
            "incomplete_details": {"reason": "max_output_tokens"},
        },
    ],
)
def test_a_reply_names_its_author_and_its_end(reader, reply):
    record = {"messages": [USER], "response": reply | {"model": "m-1"}}
    expected = {"messages": [USER, ANSWER], "author": "m-1", "is_cut": True}
    assert read_one(reader, record) == expected
    assert read_one(reader, record | {"model": "m"}) == expected | {"author": "m"}


def test_an_answer_may_be_calls_alone(reader):
    reply = {"choices": [{"message": turn("assistant", None, tool_calls=[call()])}]}
    document = read_one(reader, {"messages": [USER], "response": reply})
    assert document == {"messages": [USER, turn("assistant", "", tool_calls=[call()])]}


def test_what_is_no_answer_is_left_out(reader):
    failure = {"error": {"message": "Too many requests"}}
    silent = {"choices": [{"message": turn("assistant", None)}]}
    replies = [None, "", 200, failure, json.dumps(failure), {"body": failure}, silent, USER]
    whole = {"choices": [{"message": ANSWER}]}
    replies += [json.dumps(whole)[:-9], repr(whole), f"data: {json.dumps(whole)}"]
    records = [{"messages": [USER], "response": reply} for reply in replies]
    assert reader.documents("a.jsonl", json_lines(records)) == [{"messages": [USER]}] * len(replies)
    answered = {"messages": [USER, ANSWER]}
    assert read_one(reader, answered | {"response": "Again."}) == answered


def test_a_batchs_output_alone(reader):
    output = json_lines({"custom_id": "a", "response": r["response"]} for r in LOGS["joined_batch"])
    assert "give its input file" in reader.refusal("a.jsonl", output)
    column = "--column", "response.body.choices.0.message.content"
    assert reader.documents("a.jsonl", output, *column)[1] == {"text": "Hello."}


def test_nested_fields(reader):
    inner = {"Turns": [USER], "model": "m", "tools": TOOLS}
    records = [
        {"log": {}, "meta": {}},
        {"log": {"a.b": inner}, "meta": {"team": 7}, "system": "eu"},
    ]
    flags = "--column", "log.a.b.turns", "--group-by", "meta.team"
    for name, content in ("a.jsonl", json_lines(records)), ("a.csv", as_table(records)):
        assert reader.documents(name, content, *flags) == [
            {"unusable": "missing field"},
            {"messages": [USER], "tools": TOOLS, "group": "7", "author": "m"},
        ]
        assert "log.a.turns" in reader.refusal(name, content, "--column", "log.a.turns")
        assert "meta.taem" in reader.refusal(name, content, *flags[:3], "meta.taem")
    assert '"meta.team"' in reader.refusal("a.jsonl", json_lines(records))
    twice = '{"a": {"b": "x"}, "a": {"b": "y"}}'
    assert "2 fields named a.b" in reader.refusal("a.jsonl", twice, "--column", "a.b")


def test_a_field_with_that_very_name_wins(reader):
    record = {"a": {"b": "nested"}, "a.b": "flat"}
    assert read_one(reader, record, "--column", "a.b") == {"text": "flat"}
    flattened = {"request.messages": [USER], "request.tools": TOOLS}
    for name, content in ("a.jsonl", json.dumps(flattened)), ("a.csv", as_table([flattened])):
        for flags in [], ["--column", "request.messages"]:
            assert reader.documents(name, content, *flags) == [{"messages": [USER], "tools": TOOLS}]
