"""BPE over characters with byte fallback, as Llama 2, Mistral and Gemma have it, against
`tokenizers`."""

import functools
import json
import random

import pytest
from engine_support import chat_ids, edit_json, greedy, json_lines, turns
from tiny_families import save_as_published
from tokenizer_driver import Driver, random_texts
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers.pre_tokenizers import Digits, Metaspace, Sequence, Split
from transformers import PreTrainedTokenizerFast

MARK = "\u2581"
SPECIAL = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]
BYTES = [f"<0x{value:02X}>" for value in range(256)]
ADDED = [
    AddedToken("\n\n", normalized=False),
    AddedToken(MARK * 2, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("two words", normalized=True),
    AddedToken("[OK]", normalized=True),
]
LITERALS = [*SPECIAL, *(token.content for token in ADDED), MARK, "<0x41>"]
MARKING = normalizers.Replace(" ", MARK)
UNMARKING = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
STYLES = {
    "Llama 2": {"normalizer": normalizers.Sequence([normalizers.Prepend(MARK), MARKING])},
    "Mistral": {"pre_tokenizer": Metaspace(prepend_scheme="first", split=False)},
    "Gemma": {
        "normalizer": MARKING,
        "pre_tokenizer": Split(" ", "merged_with_previous"),
        "decoder": decoders.Sequence(UNMARKING),
    },
    "words": {
        "pre_tokenizer": Metaspace(),
        "decoder": decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()]),
    },
    "first of several pieces": {
        "normalizer": normalizers.NFC(),
        "pre_tokenizer": Sequence([Digits(), Metaspace(prepend_scheme="first")]),
    },
    "pieces that end in spaces": {
        "pre_tokenizer": Sequence(
            [Split(" ", "merged_with_previous"), Metaspace(prepend_scheme="never", split=False)]
        )
    },
}
PUBLISHED = ["Llama 2", "Mistral", "Gemma"]
TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}{% if turn.role == 'user' %}"
    "[INST] {{ turn.content }}[/INST]{% else %} {{ turn.content | trim }}{{ eos_token }}"
    "{% endif %}{% endfor %}"
)


@functools.cache
def trained():
    """Its merges cross words, and so show where those are cut."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = MARKING
    trainer = trainers.BpeTrainer(vocab_size=500, limit_alphabet=70, show_progress=False)
    tokenizer.train_from_iterator([text.replace("\0", "") for text in random_texts(500)], trainer)
    return json.loads(tokenizer.to_str())["model"]


def save(folder, style, byte_tokens=BYTES, **options):
    spellings = [*SPECIAL, *byte_tokens, *trained()["vocab"]]
    model = models.BPE(
        {spelling: number for number, spelling in enumerate(spellings)},
        [tuple(pair) for pair in trained()["merges"]],
        **{"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | options,
    )
    backend = Tokenizer(model)
    backend.decoder = decoders.Sequence([*UNMARKING, decoders.Strip(" ", left=1)])
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    for step, value in STYLES[style].items():
        setattr(backend, step, value)
    backend.add_special_tokens(SPECIAL)
    backend.add_tokens(ADDED)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def assert_same_ids(driver, tokenizer):
    texts = random_texts(500, LITERALS, seed=2)
    expected = tokenizer(texts)["input_ids"]
    for text, ours, theirs in zip(texts, driver.encode(texts, True), expected, strict=True):
        assert ours == theirs, ascii(text)
    return expected


@pytest.mark.parametrize("style", STYLES)
def test_ids_text_and_bytes(build, tmp_path, style):
    tokenizer, driver = save(tmp_path, style), Driver(build, tmp_path)
    sequences = assert_same_ids(driver, tokenizer)
    assert driver.decode(sequences) == tokenizer.decode(sequences, skip_special_tokens=True)
    word = tokenizer.convert_tokens_to_ids("e")
    later = tokenizer.decode([[word, *ids] for ids in sequences], skip_special_tokens=True)
    assert driver.token_bytes(sequences) == [text[1:].encode() for text in later]


@pytest.mark.parametrize(
    "options",
    [
        {"byte_tokens": BYTES[:0xE0]},
        {"byte_tokens": BYTES[:0xE0], "fuse_unk": False},
        {"byte_fallback": False, "ignore_merges": True},
    ],
)
def test_characters_without_bytes(build, tmp_path, options):
    tokenizer = save(tmp_path, "words", **options)
    assert any(0 in ids[1:] for ids in assert_same_ids(Driver(build, tmp_path), tokenizer))


def test_broken_bytes_spoil_only_their_own_character(build, tmp_path):
    save(tmp_path, "Gemma")
    draw = random.Random(0)
    texts = [bytes(draw.choices("a ç€😀".encode(), k=8)) for _ in range(200)]
    sequences = [[len(SPECIAL) + byte for byte in text] for text in texts]
    driver = Driver(build, tmp_path)
    assert driver.token_bytes(sequences) == texts
    assert driver.decode(sequences) == [text.decode(errors="replace") for text in texts]


def chat(build, folder, texts):
    roles = ["user", "assistant", "user"]
    groups = [turns(*zip(roles, texts[n : n + 3], strict=True)) for n in range(0, len(texts), 3)]
    jobs = [{"conversation": each, "add_generation_prompt": True} for each in groups]
    return zip(Driver(build, folder).chat(jobs), groups, strict=True)


@pytest.mark.parametrize("style", PUBLISHED)
def test_chats_have_their_ids_and_no_forged_controls(build, tmp_path, style):
    tokenizer = save(tmp_path, style)
    texts = [text.replace("\0", "") for text in random_texts(90, ["two words", "[IN", MARK])]
    for ours, conversation in chat(build, tmp_path, texts):
        assert ours["ids"] == chat_ids(tokenizer, conversation), conversation
    texts = [text.replace("\0", "") for text in random_texts(90, SPECIAL * 9)]
    for ours, _ in chat(build, tmp_path, texts):
        assert [token for token in ours["ids"] if token < len(SPECIAL)] == [1, 3, 4, 2, 3, 4]
        assert tokenizer.decode(ours["ids"]).replace(" ", "") == ours["text"].replace(" ", "")


@pytest.mark.parametrize("style", PUBLISHED)
def test_an_answer_is_found_right_after_a_control_token(build, tmp_path, style):
    tokenizer = save(tmp_path, style)
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE.replace("%} {{", "%}{{"))
    for ours, _ in chat(build, tmp_path, ["Where", "7 is my card", "x", "Where", "ç€", "x"]):
        first, words_end, _ = ours["answer_tokens"][0]
        assert (first, words_end) == (ours["ids"].index(4) + 1, ours["ids"].index(2))
        assert ours["end_of_turn"] == tokenizer.eos_token_id


@pytest.mark.unsanitized
def test_a_model_answers_a_chat_by_the_file_and_not_the_class(cli, tmp_path):
    from mlp_cache.models import load_model

    tokenizer = save(tmp_path, "Llama 2")
    edit_json(tmp_path / "tokenizer_config.json", tokenizer_class="LlamaTokenizer")
    save_as_published(tmp_path, "Mistral 0.1", vocab_size=len(tokenizer))
    model, loaded = load_model(tmp_path, device="cpu")
    messages = turns(("user", "Where is my card? 😀"))
    flags = ["-m", tmp_path, "-f", "-", "--max-new-tokens", 6]
    (result,) = cli.json("run", *flags, input=json_lines([{"messages": messages}]))["results"]
    assert result["prompt_ids"] == chat_ids(tokenizer, messages) == chat_ids(loaded, messages)
    assert result["ids"] == greedy(model, result["prompt_ids"], 6)
