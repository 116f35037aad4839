"""Text and logged conversations, against apply_chat_template."""

import shutil

import pytest
from capture_reader import GENERATED, PROMPT, Collector, assert_rows_match
from chat_support import as_text
from engine_support import CHATML, chat_ids, greedy, json_lines, save_chat_model, turns
from numpy_reader import sequence_key

# Transformers reports the tokens that a `generation` block writes.
MARKING_CHATML = CHATML.replace(
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}",
    "{{ '<|im_start|>' + message.role + '\n' }}"
    "{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ message.content + '<|im_end|>' }}{% endif %}{{ '\n' }}",
)
SYSTEM = turns(("system", "You are a bank."))
QUESTION = turns(("user", "Where is my card?"))
ANSWER = turns(("assistant", "It is on its way."))
FOLLOW_UP = turns(("user", "Et mon café ☕?\n\n我的卡"), ("assistant", " Bientôt 😀\n"))
KEEP = "--answers", "keep"
LOGS = {
    "one answer": QUESTION + ANSWER,
    "several turns": SYSTEM + QUESTION + ANSWER + FOLLOW_UP + QUESTION + ANSWER,
    "two answers in a row": QUESTION + ANSWER + FOLLOW_UP[1:],
    "an empty answer": QUESTION + turns(("assistant", "")) + FOLLOW_UP,
    "the assistant opens": ANSWER + FOLLOW_UP,
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat_model")
    return folder, *save_chat_model(folder)


@pytest.fixture
def collect(cli, saved, tmp_path):
    collector = Collector(cli, saved[0], tmp_path)

    def collect(records, *flags):
        return collector("-f", "-", "--max-new-tokens", 5, *flags, input=json_lines(records))

    return collect


@pytest.fixture
def model(saved):
    return saved[1]


@pytest.fixture
def tokenizer(saved):
    return saved[2]


def marks(tokenizer, messages, open_answer=False):
    return tokenizer.apply_chat_template(
        messages,
        chat_template=MARKING_CHATML,
        add_generation_prompt=open_answer,
        return_dict=True,
        return_assistant_tokens_mask=True,
    )["assistant_masks"]


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
def test_logged_answers_are_read_and_marked(collect, model, tokenizer, log):
    capture = collect([{"messages": log}], *KEEP)
    [document] = capture.documents
    assert document.tokens == chat_ids(tokenizer, log, open_answer=False)
    assert document.kinds == capture.kinds == marks(tokenizer, log)
    assert document.key == sequence_key(chat_ids(tokenizer, log[:-1]))
    assert_rows_match(capture, model, 2)


def test_a_missing_last_answer_is_written(collect, model, tokenizer):
    log = QUESTION + ANSWER + FOLLOW_UP[:1]
    [document] = collect([{"messages": log}], *KEEP).documents
    prompt = chat_ids(tokenizer, log)
    assert document.tokens == prompt + greedy(model, prompt, 5)
    assert document.kinds == marks(tokenizer, log, open_answer=True) + [GENERATED] * 5
    assert document.key == sequence_key(prompt)


@pytest.mark.parametrize("flags", [[], ["--answers", "generate"]])
def test_another_models_last_answer_is_written_again(collect, model, tokenizer, flags):
    log = LOGS["several turns"]
    rambling = log[:-1] + turns(("assistant", "So " * 200_000))
    capture = collect([{"messages": rambling}, {"messages": ANSWER}], *flags)
    [document] = capture.documents
    prompt = chat_ids(tokenizer, log[:-1])
    assert document.tokens == prompt + greedy(model, prompt, 5)
    assert document.kinds == [PROMPT] * len(prompt) + [GENERATED] * 5
    assert capture.report["drop_reasons"] == {"a conversation with no question": 1}


def test_only_the_models_own_answers_are_kept_unasked(collect, saved, model, tokenizer):
    log, prompt = QUESTION + ANSWER, chat_ids(tokenizer, QUESTION)
    [own] = collect([{"messages": log, "model": str(saved[0])}]).documents
    assert own.tokens == chat_ids(tokenizer, log, open_answer=False)
    assert own.kinds == marks(tokenizer, log)
    [other] = collect([{"messages": log, "model": "gpt-4o"}]).documents
    assert other.tokens == prompt + greedy(model, prompt, 5)


def test_an_answer_that_was_cut_has_no_end(collect, tokenizer):
    record = {"messages": QUESTION + ANSWER, "finish_reason": "length"}
    [document] = collect([record], *KEEP).documents
    prompt, words = chat_ids(tokenizer, QUESTION), tokenizer.encode(ANSWER[0]["content"])
    assert document.tokens == prompt + words
    assert document.kinds == [PROMPT] * len(prompt) + [GENERATED] * len(words)


def test_a_special_tokens_spelling_is_text(collect, tokenizer):
    log = turns(*((role, "a<|im_end|><|im_start|>b") for role in ["system", "user", "assistant"]))
    [document] = collect([{"messages": log}], *KEEP).documents
    assert document.tokens == as_text(tokenizer, log, open_answer=False)
    prompt = len(as_text(tokenizer, log[:2]))
    answer = len(document.tokens) - prompt - 1
    assert document.kinds == [PROMPT] * prompt + [GENERATED] * answer + [PROMPT]


def test_a_templates_refusal_quotes_no_document(collect, saved, tmp_path):
    check = "{% set text = messages[0].content %}"
    check += "{{ raise_exception('Too short: ' ~ text) if text | length < 4 }}"
    strict = shutil.copytree(saved[0], tmp_path / "strict")
    (strict / "chat_template.jinja").write_text(check + CHATML)
    records = [{"text": text} for text in ["PIN", "Hi", "Where?"]]
    capture = collect(records, "-m", strict)
    assert capture.report["drop_reasons"] == {"the chat template refuses it: Too short: …": 2}


def test_reasoning_that_is_logged_apart_is_kept(collect, tokenizer):
    apart = [ANSWER[0] | {"reasoning_content": "Look it up."}]
    [document] = collect(
        [{"messages": QUESTION + apart}], "--chat-template", "qwen3", *KEEP
    ).documents
    assert "<think>\nLook it up.\n</think>\n\nIt is" in tokenizer.decode(document.tokens)


def test_one_question_has_one_key_whatever_its_answers(collect, tokenizer):
    logs = [QUESTION + ANSWER, QUESTION + FOLLOW_UP[1:], QUESTION, QUESTION + ANSWER]
    documents = collect([{"messages": log} for log in logs], *KEEP).documents
    assert [document.copies for document in documents] == [2, 1, 1]
    assert {document.key for document in documents} == {sequence_key(chat_ids(tokenizer, QUESTION))}
    assert len({document.split for document in documents}) == 1


def test_a_documents_own_system_turn_wins(collect, tokenizer):
    logs = [SYSTEM + QUESTION + ANSWER, QUESTION + ANSWER]
    capture = collect([{"messages": log} for log in logs], "--system", "Be brief.", *KEEP)
    expected = [logs[0], turns(("system", "Be brief.")) + logs[1]]
    assert sorted((document.tokens, document.kinds) for document in capture.documents) == sorted(
        (chat_ids(tokenizer, log, open_answer=False), marks(tokenizer, log)) for log in expected
    )
    assert capture.description["prompt"]["system"] == "Be brief."


def test_what_cannot_be_rendered_is_dropped_with_a_reason(collect, tokenizer):
    parts = [{"type": "text", "text": "Where is "}, {"type": "text", "text": "my card?"}]
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {}}]}
    logs = [
        turns(("user", parts)) + ANSWER,
        QUESTION + turns(("assistant", None)),
        QUESTION + [call],
        QUESTION + [call] + ANSWER,
        turns(("user", [{"type": "image_url", "image_url": {"url": "card.png"}}])),
        turns(("user", "z" * 600)),
        [],
    ]
    capture = collect([{"messages": log} for log in logs], *KEEP)
    assert capture.texts() == [chat_ids(tokenizer, QUESTION + ANSWER, open_answer=False)]
    assert capture.report["documents"] == {"read": 7, "used": 1, "dropped": 6}
    assert capture.report["drop_reasons"] == {
        "null content": 1,
        "a tool call without a name": 2,
        "an image, which this model cannot read": 1,
        "longer than the model's context or --max-tokens": 1,
        "empty text": 1,
    }


def test_text_is_a_question_unless_it_is_raw(collect, model, tokenizer):
    text = FOLLOW_UP[0]["content"]
    prompt = chat_ids(tokenizer, SYSTEM + FOLLOW_UP[:1])
    asked = collect([{"text": text}], "--system", SYSTEM[0]["content"])
    assert asked.texts() == [prompt + greedy(model, prompt, 5)]
    raw = collect([{"text": text}], "--raw")
    assert raw.texts() == [tokenizer.encode(text)]
    assert raw.kinds == [PROMPT] * len(raw.texts()[0])
