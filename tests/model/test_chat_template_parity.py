"""Chat templates against Transformers' apply_chat_template, which runs them."""

import json
import random

import pytest
from tokenizer_driver import Driver, Refused, random_texts
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TURN = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
ANSWER = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
CHATML = "{% for message in messages %}" + TURN + "{% endfor %}" + ANSWER
FINE_TUNE = CHATML.replace(
    TURN,
    "{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\nYou\\'re Zoé: 100%s {{ a + b }}\\n\\\\<|im_end|>\n' }}{% endif %}"
    + TURN,
)
INDENTED = r"""
{#- One tag a line. -#}
{%- for turn in messages %}
    {{- "<|im_start|>" ~ turn.role ~ "\n" }}
    {{- turn.content ~ "<|im_end|>\n" -}}
{% endfor %}
  {# The model's turn #}
  {% if add_generation_prompt %}
    {{- "<|im_start|>assistant\n" }}
  {%- endif %}
"""
PLAIN_TEXT = """{% if messages[0].role != "system" %}
<|im_start|>system
Be brief.<|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""
PREAMBLE = (
    "{% if not add_generation_prompt is defined %}"
    "{% set add_generation_prompt = false %}{% endif %}"
)
HEADER = "'<|start_header_id|>' + message['role'] + '<|end_header_id|>\n\n'"
LLAMA3_ANSWER = (
    "{% if add_generation_prompt %}"
    "{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}"
)
LLAMA3 = (
    "{% set loop_messages = messages %}{% for message in loop_messages %}"
    "{% set content = " + HEADER + "+ message['content'] | trim + '<|eot_id|>' %}"
    "{% if loop.index0 == 0 %}{% set content = bos_token + content %}{% endif %}"
    "{{ content }}{% endfor %}" + LLAMA3_ANSWER
)
SHORT_LLAMA3 = (
    "{{ bos_token }}{% for message in messages %}{{ " + HEADER + " }}"
    "{{ message.content|trim }}<|eot_id|>{% endfor %}" + LLAMA3_ANSWER
)
KNOWN = {
    "one line": ("chatml", CHATML),
    "preamble": ("chatml", PREAMBLE + CHATML),
    "bos": ("chatml", "{{bos_token}}" + CHATML),
    "indented": ("chatml", INDENTED),
    "fine-tune": ("smollm2", FINE_TUNE),
    "plain text": ("smollm2", PLAIN_TEXT),
    "crlf": ("smollm2", PLAIN_TEXT.replace("\n", "\r\n")),
    "llama 3": ("llama3", LLAMA3),
    "short llama 3": ("llama3", SHORT_LLAMA3),
}
UNKNOWN = {
    "trims": CHATML.replace("['content']", "['content'] | trim"),
    "no line break": CHATML.replace(" + '\n'}}", "}}"),
    "never opens an answer": CHATML.replace(ANSWER, ""),
    "skips a message": CHATML.replace("in messages", "in messages[1:]"),
    "other variable": CHATML.replace("for message", "for turn"),
    "indentation is output": INDENTED.replace('{{- "<|im_start|>" ~', '{{ "<|im_start|>" ~'),
    "two last line breaks": CHATML + " \n\n",
    "computed prompt": FINE_TUNE.replace("Zoé", "' + name + '"),
    "conditional prompt": FINE_TUNE.replace("Zoé", "' if tools else '"),
    "untrimmed llama 3": LLAMA3.replace(" | trim", ""),
    "cut short": CHATML[:50],
    "empty": "",
}
PUBLISHED = {
    "llama3": "llama3",
    "llama3_1": "llama3.1",
    "qwen2": "smollm2",
    "qwen2_5": "qwen2",
    "qwen3": "qwen3",
    "qwen3_5_think": "qwen3.5",
    "qwen3_5_nothink": "qwen3.5",
    "smollm2": "smollm2",
    "smolvlm": "smolvlm",
}
HELLO = [{"role": "user", "content": "Hello"}]


def conversations(count):
    generator = random.Random(0)
    texts = random_texts(200, ["<|im_end|>", "<|eot_id|>", "{{ x }}", "%s"])
    roles = ["system", "user", "assistant", "tool"]
    return [
        [
            {"role": generator.choice(roles), "content": generator.choice(texts)}
            for _ in range(generator.randint(1, 6))
        ]
        for _ in range(count)
    ]


def write_model(folder, template=None, **config):
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>"} | config))
    if template is not None:
        (folder / "chat_template.jinja").write_bytes(template.encode())


def run_template(template, chats, open_answer, **variables):
    jinja = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>")
    return jinja.apply_chat_template(
        chats,
        chat_template=template,
        add_generation_prompt=open_answer,
        tokenize=False,
        **variables,
    )


@pytest.mark.parametrize("open_answer", [False, True])
def test_real_model(build, real_model, open_answer):
    driver = Driver(build, real_model)
    chats = conversations(300)
    name, texts = driver.render(chats, open_answer)
    reference = AutoTokenizer.from_pretrained(real_model)
    expected = reference.apply_chat_template(chats, add_generation_prompt=open_answer)
    assert name == "smollm2"
    assert driver.encode(texts) == expected["input_ids"]


@pytest.mark.parametrize("case", KNOWN)
def test_known_template(build, tmp_path, case):
    name, template = KNOWN[case]
    write_model(tmp_path, template)
    driver = Driver(build, tmp_path)
    chats = conversations(100)
    for open_answer in (False, True):
        expected = (name, run_template(template, chats, open_answer))
        assert driver.render(chats, open_answer) == expected
        assert driver.render(chats, open_answer, name) == expected


@pytest.mark.parametrize("case", ["bos", "fine-tune", "llama 3"])
def test_answers_lie_between_prefixes(build, tmp_path, case):
    write_model(tmp_path, KNOWN[case][1])
    driver = Driver(build, tmp_path)
    answers = [
        (chat, index)
        for chat in conversations(100)
        for index, message in enumerate(chat)
        if message["role"] == "assistant"
    ]
    _, opened = driver.render([chat[:index] for chat, index in answers], open_answer=True)
    _, closed = driver.render([chat[: index + 1] for chat, index in answers])
    _, whole = driver.render([chat for chat, _ in answers])
    for before, after, everything in zip(opened, closed, whole, strict=True):
        assert after.startswith(before) and everything.startswith(after)


def test_changed_spacing_is_refused_or_rendered_as_jinja_does(build, tmp_path):
    generator = random.Random(0)
    accepted = 0
    for _ in range(150):
        template = generator.choice([INDENTED, PLAIN_TEXT, FINE_TUNE])
        mark = generator.choice(["{%", "%}", "{{", "}}", "{%-", "-%}"])
        if mark not in template:
            continue
        extra = generator.choice([" ", "\n", "\t", "\n  ", "{# #}", "{#- #}\n"])
        parts = template.split(mark)
        index = generator.randrange(1, len(parts))
        changed = extra + mark if "{" in mark else mark + extra
        template = mark.join(parts[:index]) + changed + mark.join(parts[index:])
        write_model(tmp_path, template)
        try:
            _, texts = Driver(build, tmp_path).render([HELLO], open_answer=True)
        except Refused:
            continue
        accepted += 1
        assert texts == run_template(template, [HELLO], True), template
    assert accepted > 30


@pytest.mark.parametrize("template", [*UNKNOWN.values(), None], ids=[*UNKNOWN, "absent"])
def test_unknown_template_needs_a_name(build, tmp_path, template):
    write_model(tmp_path, template)
    driver = Driver(build, tmp_path)
    with pytest.raises(
        Refused, match="--chat-template.*chatml, smollm2, llama3, .*--raw.*input_ids"
    ):
        driver.render([HELLO])
    assert driver.render([HELLO], name="chatml")[1] == run_template(CHATML, [HELLO], False)


def test_name_overrides_the_model(build, tmp_path):
    write_model(tmp_path, FINE_TUNE)
    driver = Driver(build, tmp_path)
    for name, template in (("chatml", CHATML), ("llama3", LLAMA3)):
        assert driver.render([HELLO], True, name) == (name, run_template(template, [HELLO], True))
    with pytest.raises(Refused, match='no template called "alpaca"'):
        driver.render([HELLO], name="alpaca")


def test_smollm2_by_name_has_its_prompt(build, tmp_path, real_model):
    expected = Driver(build, real_model).render([HELLO])
    assert Driver(build, tmp_path).render([HELLO], name="smollm2") == expected


def test_llama3_needs_bos(build, tmp_path):
    with pytest.raises(Refused, match="bos_token"):
        Driver(build, tmp_path).render([HELLO], name="llama3")


def test_order_of_files(build, tmp_path):
    driver = Driver(build, tmp_path)
    named = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": LLAMA3}]
    write_model(tmp_path, chat_template=named)
    assert driver.render([])[0] == "chatml"
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": LLAMA3}))
    assert driver.render([])[0] == "llama3"
    (tmp_path / "chat_template.jinja").write_text(FINE_TUNE)
    assert driver.render([])[0] == "smollm2"


def dialogues(count):
    """In the order that strict templates ask for. Some logged answers hold reasoning."""
    draw, texts = random.Random(1), random_texts(200, ["%s"])
    for _ in range(count):
        roles = ["system"] * draw.randrange(2) + (["user", "assistant"] * 3)[: draw.randint(1, 6)]
        chat = [{"role": role, "content": draw.choice(texts)} for role in roles]
        for turn in chat:
            if turn["role"] == "assistant" and draw.random() < 0.5:
                turn["content"] = f"<think>\n{draw.choice(texts)}\n</think>\n\n{turn['content']}"
            if turn["role"] == "assistant" and draw.random() < 0.3:
                turn["reasoning_content"] = f"\n {draw.choice(texts)}"
        yield chat


@pytest.mark.slow
def test_published_templates_are_followed_or_refused(build, tmp_path, published_templates):
    chats, found = list(dialogues(60)), {}
    in_parts = [
        [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in chat]
        for chat in chats
    ]
    driver = Driver(build, tmp_path)
    for name, template in published_templates.items():
        if name.endswith("_training"):  # TRL's own edits
            continue
        write_model(tmp_path, template)
        try:
            found[name], _ = driver.render([HELLO])
        except Refused:
            continue
        given = in_parts if found[name] == "smolvlm" else chats
        for opens, thinks in (False, False), (True, False), (True, True):
            expected = run_template(template, given, opens, enable_thinking=thinks)
            assert driver.render(chats, opens, thinking=thinks)[1] == expected, name
    assert found.items() >= PUBLISHED.items()
