"""The same two conversations, as each kind of log has them. One calls tools."""

import json

SYSTEM, QUESTION, ANSWER = "Be brief.", "Is café 17 open? ☕", "Yes, until six."
GREETING, REPLY = "Hi\nthere", "Hello."
CALLS = [("find", {"shop": 17}, '{"town": "Nîmes"}'), ("hours", {"day": "Monday"}, "9-18")]
SCHEMAS = {
    name: {"type": "object", "properties": {key: {"type": "string"} for key in arguments}}
    for name, arguments, _ in CALLS
}
FUNCTIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def openai(arguments_as=json.dumps, has_ids=True):
    def identified(key, name):
        return {key: name.upper()} if has_ids else {}

    calls = [
        identified("id", name)
        | {"type": "function", "function": {"name": name, "arguments": arguments_as(arguments)}}
        for name, arguments, _ in CALLS
    ]
    results = [turn("tool", text, **identified("tool_call_id", name)) for name, _, text in CALLS]
    messages = [turn("system", SYSTEM), turn("user", QUESTION)]
    messages += [turn("assistant", "Looking.", tool_calls=calls), *results]
    return [
        {"messages": [*messages, turn("assistant", ANSWER)], "tools": TOOLS},
        {"messages": [turn("user", GREETING), turn("assistant", REPLY)]},
    ]


def sharegpt():
    def said(*pairs):
        return [{"from": speaker, "value": words} for speaker, words in pairs]

    calls = json.dumps([{"name": name, "arguments": arguments} for name, arguments, _ in CALLS])
    turns = said(("human", QUESTION), ("gpt", "Looking."), ("function_call", calls))
    turns += said(*(("observation", text) for *_, text in CALLS), ("gpt", ANSWER))
    return [
        {"conversations": turns, "system": SYSTEM, "tools": json.dumps(FUNCTIONS)},
        {"conversations": said(("human", GREETING), ("gpt", REPLY)), "system": "", "tools": "[]"},
    ]


def exchanges():
    """Each request, with its answer as a chat completion."""
    return [
        (
            record | {"messages": record["messages"][:-1]},
            {"choices": [{"message": record["messages"][-1], "finish_reason": "stop"}]},
        )
        for record in openai()
    ]


def anthropic():
    def reply(text):
        return turn("assistant", [{"type": "text", "text": text}], type="message")

    uses = [{"type": "tool_use", "id": n.upper(), "name": n, "input": a} for n, a, _ in CALLS]
    results = [{"type": "tool_result", "tool_use_id": n.upper(), "content": t} for n, _, t in CALLS]
    calling = turn(
        "assistant", [{"type": "redacted_thinking"}, *reply("Looking.")["content"], *uses]
    )
    request = {
        "system": SYSTEM,
        "messages": [turn("user", QUESTION), calling, turn("user", results)],
        "tools": [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()],
    }
    return [
        {"request": request, "response": reply(ANSWER)},
        {"request": {"messages": [turn("user", GREETING)]}, "response": reply(REPLY)},
    ]


def responses():
    def reply(text):
        message = turn("assistant", [{"type": "output_text", "text": text}], type="message")
        return {"output": [{"type": "reasoning", "summary": []}, message]}

    items = [turn("user", QUESTION), turn("assistant", "Looking.")]
    items += [
        {"type": "function_call", "call_id": n.upper(), "name": n, "arguments": json.dumps(a)}
        for n, a, _ in CALLS
    ]
    items += [
        {"type": "function_call_output", "call_id": n.upper(), "output": t} for n, _, t in CALLS
    ]
    tools = [{"type": "function", **function} for function in FUNCTIONS]
    request = {"instructions": SYSTEM, "input": items, "tools": tools}
    return [
        {"request": request, "response": reply(ANSWER)},
        {"request": {"input": GREETING}, "response": reply(REPLY)},
    ]


LOGS = {
    "openai": openai(),
    "sharegpt": sharegpt(),
    "anthropic": anthropic(),
    "responses": responses(),
    "batch": [{"custom_id": "a", "body": record} for record in openai()],
    "joined_batch": [
        {"custom_id": "a", "body": request, "response": {"status_code": 200, "body": reply}}
        for request, reply in exchanges()
    ],
    "stored_completions": [request | reply for request, reply in exchanges()],
    "gateway": [{"request": request, "response": reply} for request, reply in exchanges()],
    "input_and_output": [{"input": request, "output": reply} for request, reply in exchanges()],
    "bodies_as_strings": [
        {"request_body": json.dumps(request), "response_body": json.dumps(reply)}
        for request, reply in exchanges()
    ],
}
