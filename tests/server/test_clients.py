"""The clients that people use, as they are packaged, on the real model."""

import json
import os
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from serving import serving, user

pytestmark = pytest.mark.slow
QUESTION = "What is the capital of France?"


class Forecast(BaseModel):
    """Gives the weather in a city."""

    city: Literal["Paris", "Oslo"]
    days: int = Field(ge=1, le=7)


ASKED = "What is the weather in Paris for 3 days?"
FUNCTION = {"name": "Forecast", "parameters": Forecast.model_json_schema()}
TOOLS = [{"type": "function", "function": FUNCTION}]


@pytest.fixture(scope="module")
def server(cli, real_model):
    with serving(cli, "-m", real_model, "--threads", 2, "--max-new-tokens", 48) as running:
        yield running


def check_completions(create):
    """For a function with the arguments of OpenAI's own."""
    text = create(messages=user(QUESTION)).choices[0].message.content
    chunks = create(messages=user(QUESTION), stream=True)
    assert "Paris" in text == "".join(each.choices[0].delta.content or "" for each in chunks)

    options = {"messages": user(ASKED), "tools": TOOLS, "tool_choice": "required"}
    options["parallel_tool_calls"] = False
    message = create(**options).choices[0].message
    [call] = message.tool_calls
    assert Forecast.model_validate_json(call.function.arguments).city == "Paris"
    deltas = [each.choices[0].delta.tool_calls for each in create(stream=True, **options)]
    assert "".join(each[0].function.arguments for each in deltas if each) == call.function.arguments
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}
    assert create(messages=[*user(ASKED), message, result], tools=TOOLS).usage.completion_tokens

    shape = {"name": "Forecast", "schema": FUNCTION["parameters"]}
    reply = create(
        messages=user(ASKED), response_format={"type": "json_schema", "json_schema": shape}
    )
    assert json.loads(reply.choices[0].message.content)["city"] == "Paris"


def test_openai(server):
    check_completions(lambda **given: server.client.chat.completions.create(model="any", **given))


def test_litellm(server):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it fetches prices
    import litellm

    target = {"model": "openai/any", "api_base": server.url, "api_key": "unused"}
    check_completions(lambda **given: litellm.completion(**target, **given))
    reply = litellm.completion(messages=user(ASKED), response_format=Forecast, **target)
    assert Forecast.model_validate_json(reply.choices[0].message.content).city == "Paris"


@pytest.mark.parametrize("responses", [False, True])
def test_langchain(server, responses):
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(
        model="any", base_url=server.url, api_key="unused", use_responses_api=responses
    )
    assert "Paris" in chat.invoke(QUESTION).text == "".join(c.text for c in chat.stream(QUESTION))

    forced = chat.bind_tools([Forecast], tool_choice="Forecast")
    message = forced.invoke(ASKED)
    [call] = message.tool_calls
    first, *rest = forced.stream(ASKED)
    assert (
        sum(rest, first).tool_calls[0]["args"] == call["args"] and call["args"]["city"] == "Paris"
    )
    history = [HumanMessage(ASKED), message, ToolMessage("Sunny", tool_call_id=call["id"])]
    assert chat.bind_tools([Forecast]).invoke(history).usage_metadata["output_tokens"]

    for method in "json_schema", "function_calling":
        assert chat.with_structured_output(Forecast, method=method).invoke(ASKED).city == "Paris"
