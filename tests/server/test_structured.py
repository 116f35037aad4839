"""Schemas, tools and reasoning, through OpenAI's client in both of its APIs."""

import json

import openai
import pytest
from openai.types.responses import Response
from schemas import FLAG, SCHEMAS, SHORT, Cat, of, record, tool, validate
from serving import serving, user
from tool_templates import TEMPLATES

CITY = record(city={"enum": ["Paris", "Oslo"]}, days=of("integer", minimum=1, maximum=9))
TOOLS = [tool("weather", CITY), tool("stop")]
WEATHER = {"type": "function", "function": {"name": "weather"}}


def shaped(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def test_a_thousand_sampled_answers_are_valid_or_cut_off(plain, talker):
    options = {"temperature": 1, "seed": 0, "max_tokens": 90, "logit_bias": talker.bias('"]}', 3)}
    finished = 0
    for number, (schema, _) in enumerate(SCHEMAS):
        options["top_p"] = 0.9 if number % 2 else 1
        for choice in plain.ask("Hi", response_format=shaped(schema), n=19, **options).choices:
            if choice.finish_reason != "length":
                validate(choice.message.content, schema)
                finished += 1
    assert len(SCHEMAS) * 19 >= 1000 and finished > 800


def test_the_client_parses_its_own_models(plain):
    options = {"model": "any", "temperature": 1}
    reply = plain.client.chat.completions.parse(
        messages=user("Hi"), response_format=Cat, max_tokens=60, **options
    )
    assert reply.choices[0].message.parsed.kind == "cat"
    reply = plain.client.responses.parse(
        input="Hi", text_format=Cat, max_output_tokens=60, **options
    )
    assert reply.output_parsed.kind == "cat"
    assert plain.text("Hi", response_format={"type": "json_object"}).startswith("{")
    with pytest.raises(openai.BadRequestError, match="multipleOf"):
        plain.ask("Hi", response_format=shaped(of("number", multipleOf=2)), stream=True)


@pytest.mark.parametrize("temperature", [0, 1])
def test_forced_tokens_are_drafts_that_change_nothing(cli, talker, plain, temperature):
    schema = record(customer_name=SHORT, is_family_friendly=FLAG)
    options = {"response_format": shaped(schema), "temperature": temperature, "seed": 1}
    with serving(cli, "-m", talker.folder, "--exact") as server:
        reply = server.ask("Hi", **options)
        accepted = server.metric("accepted_tokens_total", "schema")
    assert reply.choices[0].message.content == plain.text("Hi", True, max_tokens=99, **options)
    assert accepted > reply.usage.completion_tokens / 2


def collect_stream(server, messages, **options):
    options |= {"model": "any", "messages": messages}
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in server.client.chat.completions.create(stream=True, **options):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


@pytest.mark.parametrize("name", [None, "bare", "list", "members"])
def test_a_tool_round_trip_is_logged_as_the_model_read_it(cli, talker, tmp_path, name):
    (tmp_path / "template").write_text(TEMPLATES.get(name, ""))
    flags = ["-m", talker.folder, *["--chat-template", tmp_path / "template"] * bool(name)]
    options = {"tools": TOOLS, "tool_choice": WEATHER, "temperature": 1, "seed": 2}
    with serving(cli, *flags, "--log", tmp_path / "log") as server:
        first = server.ask("Rain?", **options)
        [choice] = first.choices
        [call] = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        validate(call.function.arguments, CITY)
        [streamed] = collect_stream(server, user("Rain?"), **options).message.tool_calls
        assert streamed.function.arguments == call.function.arguments
        assert streamed.function.name == "weather" and streamed.id != call.id
        result = {"role": "tool", "tool_call_id": call.id, "content": "Dry"}
        messages = [*user("Rain?"), choice.message.model_dump(), result]
        second = server.ask(messages, tools=TOOLS, max_tokens=5)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens
    logged = (tmp_path / "log").read_text().splitlines()
    assert json.loads(logged[0])["messages"][-1]["tool_calls"] == [call.model_dump()]
    [again] = cli.json("run", *flags, "-f", "-", "--max-new-tokens", 5, input=logged[2])["results"]
    assert again["text"] == second.choices[0].message.content
    prompt = talker.tokenizer.decode(again["prompt_ids"])
    assert "Does weather." in prompt and "Dry" in prompt.split("Rain?")[1].split("weather")[1]
    if name is not None:
        messages[1] = {"role": "assistant", "content": "", "tool_calls": [call.model_dump()]}
        messages[1]["tool_calls"][0]["function"]["arguments"] = json.loads(call.function.arguments)
        text = talker.tokenizer.apply_chat_template(
            messages,
            TOOLS,
            chat_template=TEMPLATES[name],
            add_generation_prompt=True,
            tokenize=False,
        )
        assert prompt == text


def test_tools_that_are_not_called_leave_text(plain):
    """As Open WebUI asks, with keywords that are not enforced."""
    loose = record(ids=of("array", uniqueItems=True), when=of("string", format="timestamp"))
    options = {
        "tools": [*TOOLS, tool("search_notes", loose)],
        "stream_options": {"include_usage": True},
    }
    choice = collect_stream(plain, user("Hi"), **options)
    assert choice.message.content and not choice.message.tool_calls
    assert (
        plain.text("Hi", tools=TOOLS, tool_choice="none")
        == plain.text("Hi")
        != choice.message.content
    )


def test_parallel_calls_can_be_ruled_out(plain, talker):
    options = {"tools": TOOLS[1:], "tool_choice": "required", "max_tokens": 200}
    options["logit_bias"] = {talker.tokenizer.eos_token_id: -100}
    for is_parallel in True, False:
        [choice] = plain.ask("Hi", parallel_tool_calls=is_parallel, **options).choices
        assert (len(choice.message.tool_calls) > 1) == is_parallel


def test_a_call_that_a_stop_string_cuts_is_not_said_to_be_whole(plain):
    options = {"tools": TOOLS, "tool_choice": WEATHER, "max_tokens": 99}
    assert plain.ask("Hi", stop="days", **options).choices[0].finish_reason == "stop"


def test_reasoning_and_variables_reach_their_places(cli, talker, tmp_path):
    template = "{{ mood }}{{ messages[0].content }}{{ '<think>\n' if enable_thinking }}"
    (tmp_path / "template").write_text(template)
    flags = ["-m", talker.folder, "--chat-template", tmp_path / "template", "--max-new-tokens", 6]
    with serving(cli, *flags) as server:

        def ask(text, **variables):
            return (
                server.ask(text, extra_body={"chat_template_kwargs": variables}).choices[0].message
            )

        assert ask("Hi", mood="Oh ") == ask("Oh Hi") != ask("Hi")
        thought = ask("Hi", enable_thinking=True)
        raw = json.loads(server.send({"prompt": "Hi<think>\n"}, "/v1/completions")[1])["choices"][
            0
        ]["text"]
        assert (thought.content, thought.reasoning_content) == ("", raw)
        reply = server.client.responses.create(
            model="any", input="Hi", extra_body={"enable_thinking": True}
        )
        assert [(item.type, item.content[0].text) for item in reply.output] == [("reasoning", raw)]
        assert reply.usage.output_tokens_details.reasoning_tokens == 6


def test_responses_are_chats_in_another_shape(plain):
    responses = plain.client.responses
    options = {"model": "any", "instructions": "Be brief.", "input": "Hi"}
    expected = plain.text([{"role": "system", "content": "Be brief."}, *user("Hi")])
    reply = Response.model_validate(json.loads(plain.send(options, "/v1/responses")[1]))
    assert (reply.output_text, reply.incomplete_details.reason) == (expected, "max_output_tokens")
    events = list(responses.create(stream=True, **options))
    assert [each.sequence_number for each in events] == list(range(len(events)))
    assert "".join(each.delta for each in events if each.type.endswith("delta")) == expected
    assert events[-1].type == "response.incomplete" and events[-1].response.output_text == expected

    flat = [{"type": "function"} | each["function"] for each in TOOLS]
    choice = {"type": "function", "name": "weather"}
    options = {"model": "any", "tools": flat, "max_output_tokens": 99}
    with responses.stream(input="Rain?", tool_choice=choice, **options) as stream:
        pieces = [each.delta for each in stream if each.type.endswith("arguments.delta")]
        [call] = stream.get_final_response().output
    [same] = plain.ask("Rain?", tools=TOOLS, tool_choice=WEATHER, max_tokens=99).choices
    assert call.arguments == "".join(pieces) == same.message.tool_calls[0].function.arguments
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Dry"}
    reply = responses.create(input=[*user("Rain?"), call, output], **options)
    messages = [*user("Rain?"), same.message, {"role": "tool", "content": "Dry"}]
    assert reply.output_text == plain.text(messages, tools=TOOLS, max_tokens=99)
    for fields in {"previous_response_id": "resp_1"}, {"tools": [{"type": "web_search"}]}:
        with pytest.raises(openai.BadRequestError, match=next(iter(fields))):
            responses.create(model="any", input="Hi", **fields)
