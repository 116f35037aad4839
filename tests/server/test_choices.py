"""What a request can ask of its tokens, in both completions APIs, against Transformers."""

from collections import Counter

import openai
import pytest
import torch
from engine_support import turns
from serving import user

# The client says that of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")
PROMPT = "Where is my card?"


@torch.no_grad()
def decode(talker, ids, count, change=lambda logits, seen: logits):
    """The greedy tokens, and the model's own log-probabilities at each."""
    answer, rows = [], []
    for _ in range(count):
        logits = talker.model(torch.tensor([ids + answer])).logits[0, -1]
        rows.append(logits.log_softmax(0))
        answer.append(int(change(logits, Counter(answer)).argmax()))
    return answer, rows


def chat_ids(talker, messages, **options):
    options = options or {"add_generation_prompt": True}
    return talker.tokenizer.apply_chat_template(messages, return_dict=False, **options)


def spell(talker, ids):
    return talker.tokenizer.decode(ids, skip_special_tokens=True)


@pytest.mark.parametrize(("presence", "frequency"), [(1.5, 0), (0, 0.3), (-1, 0.6)])
def test_biases_and_penalties_follow_openais_formula(plain, talker, presence, frequency):
    biases = {n: 4.0 for n in range(70, 78)} | {71: -100}

    def change(logits, seen):
        for token, bias in biases.items():
            logits[token] += bias
        for token, count in seen.items():
            logits[token] -= presence + frequency * count
        return logits

    expected, _ = decode(talker, chat_ids(talker, user(PROMPT)), 20, change)
    options = {"logit_bias": biases, "max_tokens": 20}
    text = plain.text(PROMPT, presence_penalty=presence, frequency_penalty=frequency, **options)
    assert text == spell(talker, expected) != plain.text(PROMPT, **options)


def test_logprobs_are_the_models_own(plain, talker):
    ids, rows = decode(talker, chat_ids(talker, user(PROMPT)), 12)
    options = {"logprobs": True, "top_logprobs": 3}
    [whole] = plain.ask(PROMPT, **options).choices
    chunks = [chunk.choices[0] for chunk in plain.ask(PROMPT, stream=True, **options)]
    entries = whole.logprobs.content
    assert [
        each for chunk in chunks if chunk.logprobs for each in chunk.logprobs.content
    ] == entries
    assert "".join(chunk.delta.content or "" for chunk in chunks) == whole.message.content
    data = bytes(byte for entry in entries for byte in entry.bytes)
    assert data.decode(errors="replace") == talker.tokenizer.decode(ids)
    for entry, row in zip(entries, rows, strict=True):
        found = [each.logprob for each in [entry, *entry.top_logprobs]]
        assert found == pytest.approx([row.max().item(), *row.topk(3).values.tolist()], abs=1e-4)
    [forced] = plain.ask(PROMPT, logprobs=True, logit_bias={70: 100}, max_tokens=1).choices
    assert forced.logprobs.content[0].logprob == pytest.approx(rows[0][70].item(), abs=1e-4)


def test_several_answers_differ_and_the_first_is_the_only_one(plain):
    options = {"temperature": 1, "seed": 3, "n": 20}
    reply = plain.ask(PROMPT, **options)
    texts = [choice.message.content for choice in reply.choices]
    assert [choice.index for choice in reply.choices] == list(range(20))
    assert len(set(texts)) == 20 and texts[0] == plain.text(PROMPT, temperature=1, seed=3)
    assert reply.usage.completion_tokens == 20 * 12
    assert reply.usage.prompt_tokens == plain.ask(PROMPT).usage.prompt_tokens
    streamed, ends = [""] * 20, []
    for chunk in plain.ask(PROMPT, stream=True, **options):
        [choice] = chunk.choices
        streamed[choice.index] += choice.delta.content or ""
        ends += [choice.index] * (choice.finish_reason == "length")
    assert streamed == texts and sorted(ends) == list(range(20))


def test_a_last_answer_is_continued_on_request(plain, talker):
    messages = turns(("user", PROMPT), ("assistant", "Your card is"))
    expected, _ = decode(talker, chat_ids(talker, messages, continue_final_message=True), 12)
    fields = {"continue_final_message": True, "add_generation_prompt": False}
    assert (
        plain.text(messages, extra_body=fields) == spell(talker, expected) != plain.text(messages)
    )


def test_completions_continue_text_and_tokens(plain, talker):
    create = plain.client.completions.create
    prompts = [PROMPT, "Hi"]
    ids = [talker.tokenizer.encode(each) for each in prompts]
    answers = [decode(talker, each, 12) for each in ids]
    texts = [spell(talker, answer) for answer, _ in answers]
    for prompt in prompts, ids:
        reply = create(model="any", prompt=prompt, n=2)
        assert [choice.text for choice in reply.choices] == [texts[0]] * 2 + [texts[1]] * 2
        assert reply.usage.prompt_tokens == sum(map(len, ids))
    [choice] = create(model="any", prompt=ids[0], logprobs=2).choices
    expected = [row.max().item() for row in answers[0][1]]
    assert choice.logprobs.token_logprobs == pytest.approx(expected, abs=1e-4)
    assert {len(each) for each in choice.logprobs.top_logprobs} == {2}
    for prompt, cause in ([10**6], "vocabulary"), (None, '"prompt"'), (["Hi", ""], "no tokens"):
        with pytest.raises(openai.BadRequestError, match=cause):
            create(model="any", prompt=prompt)


def test_the_request_of_vllms_benchmark(plain, talker):
    body = {"model": "any", "prompt": PROMPT, "temperature": 0.0, "repetition_penalty": 1.0}
    body |= {"max_tokens": 9, "logprobs": None, "stream": True}
    body |= {"stream_options": {"include_usage": True}}
    *chunks, last = plain.client.completions.create(
        model="any", prompt=PROMPT, stream=True, extra_body=body | {"ignore_eos": True}
    )
    expected, _ = decode(talker, talker.tokenizer.encode(PROMPT), 9)
    assert "".join(chunk.choices[0].text for chunk in chunks) == spell(talker, expected)
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("length", 9)
