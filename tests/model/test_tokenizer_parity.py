"""The tokenizer against Transformers, made to follow tokenizer.json whatever the class."""

import json
import random
import time

import pytest
from tokenizer_driver import Driver, Refused, random_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from tokenizers.trainers import BpeTrainer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Phi-4-mini's. Mistral Nemo's has no contractions, and single digits.
CAPITALS, SMALL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
O200K_PATTERN = (
    "".join(
        rf"[^\r\n\p{{L}}\p{{N}}]?{word}(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
        for word in (f"{CAPITALS}*{SMALL}+", f"{CAPITALS}+{SMALL}*")
    )
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
WORDS = ByteLevel(add_prefix_space=False)
BYTES = ByteLevel(add_prefix_space=False, use_regex=False)
LLAMA3 = Sequence([Split(Regex(LLAMA3_PATTERN), "isolated"), BYTES])
BOS_AND_EOS = processors.TemplateProcessing(
    single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
)
ADDED_TOKENS = [
    AddedToken("<left>", lstrip=True, special=True),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("<both>", lstrip=True, rstrip=True),
    AddedToken("word", single_word=True),
    AddedToken("<s>longer"),
    AddedToken("<s>long", special=True),
    AddedToken("re\u0301sume\u0301", normalized=True),
    AddedToken("nai\u0308ve", normalized=False),
    AddedToken("two words"),
    AddedToken("the"),
]
LITERALS = [
    *[token.content for token in ADDED_TOKENS],
    *["<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<new>", "<pad>", "<image>"],
    *["r\xe9sum\xe9", "na\xefve"],
]


def train(
    folder, pre_tokenizer=WORDS, *, normalizer=None, post=None, added=(), every_byte=True, **options
):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer = BYTES  # merges that cross words show where the words are cut
    trainer = BpeTrainer(
        vocab_size=1200 if every_byte else 300,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=ByteLevel.alphabet() if every_byte else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator(random_texts(1500 if every_byte else 8, seed=1), trainer)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.normalizer = normalizer
    tokenizer.post_processor = post
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(list(added))
    wrapper = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
    wrapper.save_pretrained(folder)


def read(path):
    return json.loads(path.read_text()) if path.exists() else {}


def update(path, **changes):
    path.write_text(json.dumps(read(path) | changes))


def update_model(folder, **changes):
    path = folder / "tokenizer.json"
    update(path, model=read(path)["model"] | changes)


def assert_parity(build, folder, count=600, **defaults):
    driver = Driver(build, folder)
    reference = PreTrainedTokenizerFast.from_pretrained(folder, **defaults)
    texts = random_texts(count, LITERALS)
    for add_special in (False, True):
        expected = reference(texts, add_special_tokens=add_special)["input_ids"]
        for text, ours, theirs in zip(
            texts, driver.encode(texts, add_special), expected, strict=True
        ):
            assert ours == theirs, ascii(text)

    generator = random.Random(0)
    bounds = [260, len(reference) + 5]  # single bytes, to break characters; and unknown ids
    noise = [[generator.randrange(bound) for _ in range(12)] for bound in bounds * count]
    sequences = noise + expected
    assert driver.decode(sequences) == reference.decode(sequences, skip_special_tokens=True)


def test_real_model(build, real_model):
    assert_parity(build, real_model, count=4000)


PIPELINES = {
    "plain": {},
    "prefix space": {"pre_tokenizer": ByteLevel(add_prefix_space=True), "added": ADDED_TOKENS},
    "no pattern": {"pre_tokenizer": BYTES},
    "single digits": {"pre_tokenizer": Sequence([Digits(individual_digits=True), WORDS])},
    "runs of digits": {"pre_tokenizer": Sequence([Digits(), ByteLevel(add_prefix_space=True)])},
    "literal split": {"pre_tokenizer": Sequence([Split(".", "isolated"), BYTES])},
    "matches only": {
        "pre_tokenizer": Sequence([Split(Regex(r"\s?\p{Ll}+|\d"), "removed", invert=True), BYTES])
    },
    "llama 3": {
        "pre_tokenizer": LLAMA3,
        "ignore_merges": True,
        "post": processors.Sequence([processors.ByteLevel(), BOS_AND_EOS]),
    },
    "phi-4-mini": {
        "pre_tokenizer": Sequence([Split(Regex(O200K_PATTERN), "removed", invert=True), BYTES])
    },
    "nfc": {"pre_tokenizer": LLAMA3, "normalizer": normalizers.NFC(), "added": ADDED_TOKENS},
    "missing bytes": {"every_byte": False},
    "unknown token": {"every_byte": False, "unk_token": "</s>"},
    "fused unknown token": {"every_byte": False, "unk_token": "</s>", "fuse_unk": True},
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline(build, tmp_path, name):
    train(tmp_path, **PIPELINES[name])
    assert_parity(build, tmp_path)


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_string_merges_that_miss_some_tokens(build, tmp_path, ignore_merges):
    train(tmp_path)
    merges = [" ".join(pair) for pair in read(tmp_path / "tokenizer.json")["model"]["merges"]]
    update_model(tmp_path, merges=random.Random(0).sample(merges, 500), ignore_merges=ignore_merges)
    assert_parity(build, tmp_path)


CONFIGS = {
    "as saved": {},
    "options": {"add_bos_token": False, "eos_token": None},
    "named tokens": {
        "pad_token": {"__type": "AddedToken", "content": "<pad>", "lstrip": True, "special": True},
        "sep_token": "<right>",
        "image_token": "<image>",
        "additional_special_tokens": ["<new>", "word", "<left>"],
    },
    "the model's own names": {
        "model_specific_special_tokens": {"image_token": "<image>"},
    },
    "listed tokens": {
        "added_tokens_decoder": {
            "5001": {"content": "<new>", "rstrip": True, "special": False},
            "5000": {"content": "<image>", "special": True},
            "1201": {"content": "<right>", "lstrip": True, "special": False},
        }
    },
}


@pytest.mark.parametrize("config", CONFIGS)
def test_config(build, tmp_path, config):
    train(tmp_path, LLAMA3, post=BOS_AND_EOS, added=ADDED_TOKENS, ignore_merges=True)
    update(tmp_path / "tokenizer_config.json", **CONFIGS[config])
    assert_parity(build, tmp_path, count=300)


@pytest.mark.parametrize(
    ("model_type", "name", "default"),
    [
        ("llama", "LlamaTokenizer", None),
        ("llama", "BloomTokenizer", None),
        ("llama", "GPT2Tokenizer", "unk_token"),
        ("gpt2", None, "unk_token"),
        ("qwen2", "TokenizersBackend", "pad_token"),
        ("qwen3_5_text", "Qwen2TokenizerFast", "pad_token"),
    ],
)
def test_the_file_wins_over_the_class(build, tmp_path, model_type, name, default):
    """Its pattern keeps marks with their letters, as Hindi and Thai need."""
    pattern = Regex(LLAMA3_PATTERN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+"))
    train(tmp_path, Sequence([Split(pattern, "isolated"), BYTES]), ignore_merges=True)
    update(tmp_path / "config.json", model_type=model_type)
    update(tmp_path / "tokenizer_config.json", tokenizer_class=name)
    assert_parity(build, tmp_path, count=300, **({default: "<|endoftext|>"} if default else {}))


@pytest.mark.parametrize(
    "changes",
    [
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True},
        {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}},
        {"fast_tokenizer_files": ["tokenizer.4.0.json"]},
        {"split_special_tokens": True},
    ],
    ids=lambda changes: list(changes)[-1],
)
def test_what_else_transformers_would_obey_is_refused(build, tmp_path, changes):
    train(tmp_path, every_byte=False)
    update(tmp_path / "tokenizer_config.json", **changes)
    with pytest.raises(Refused, match=f"tokenizer_config.json: .*{list(changes)[-1]}"):
        Driver(build, tmp_path).encode(["a"])


def test_the_older_list_of_added_tokens(build, tmp_path):
    train(tmp_path)
    update(tmp_path / "added_tokens.json", **{"<pad>": 1201, "<new>": 1200, "<s>": 0})
    update(tmp_path / "tokenizer_config.json", extra_special_tokens=["<pad>"])
    update(tmp_path / "special_tokens_map.json", extra_special_tokens=["<image>"])
    assert_parity(build, tmp_path)


def test_special_tokens_map(build, tmp_path):
    train(tmp_path)
    update(tmp_path / "special_tokens_map.json", eos_token="<new>", pad_token={"content": "<pad>"})
    assert_parity(build, tmp_path)


@pytest.mark.parametrize("unit", ["the", " ", "\n ", "7", "\u0307\u0323", "<both> "])
def test_long_run(build, tmp_path, unit):
    train(tmp_path, **PIPELINES["nfc"] | {"added": ADDED_TOKENS[:3]})
    driver = Driver(build, tmp_path)
    short = f"a{unit * 3000}b"
    assert driver.encode([short]) == [AutoTokenizer.from_pretrained(tmp_path).encode(short)]
    start = time.monotonic()
    driver.encode([f"a{unit * 300_000}b"])
    assert time.monotonic() - start < 10  # quadratic work would take minutes


def split(pattern, behavior="Isolated"):
    step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}
    return {"pre_tokenizer": step}


def decoder_of(*types, **options):
    steps = [{"type": each} | options for each in types]
    return {"decoder": {"type": "Sequence", "decoders": steps}}


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"model": {"type": "Unigram"}}, 'model "Unigram"'),
        ({"model": {"type": "BPE", "byte_fallback": True}}, '"byte_fallback"'),
        ({"model": {"type": "BPE", "dropout": 0.1}}, '"dropout"'),
        ({"model": {"type": "BPE", "end_of_word_suffix": "</w>"}}, '"end_of_word_suffix"'),
        ({"model": {"type": "BPE", "vocab": {"a": 0, "b": 0}}}, "two tokens have the id 0"),
        ({"model": {"type": "BPE", "vocab": {"a": 1 << 40}}}, '"a" has no valid id'),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a a"]}}, "merge 1 "),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": [["a"]]}}, "merge 1 "),
        ({"normalizer": {"type": "NFKC"}}, 'normalizer "NFKC"'),
        ({"pre_tokenizer": {"type": "Whitespace"}}, 'pre-tokenizer "Whitespace"'),
        ({"pre_tokenizer": {"type": "Metaspace"}}, '"replacement" is missing'),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}}}, "regular expression"),
        ({"decoder": {"type": "Fuse"}}, "decoder without ByteLevel"),
        (decoder_of("Fuse", "ByteFallback"), 'place of the decoder "ByteFallback"'),
        (decoder_of("Strip", content=" ", start=1, stop=0), 'place of the decoder "Strip"'),
        (decoder_of("Fuse", "Strip", content=" ", start=1, stop=1), "one leading space"),
        ({"pre_tokenizer": {"type": "Digits"}}, "without ByteLevel"),
        ({"post_processor": {"type": "RobertaProcessing"}}, '"RobertaProcessing"'),
        ({"decoder": {"type": "WordPiece"}}, 'decoder "WordPiece"'),
        ({"added_tokens": [{"id": 0}]}, "lacks its id or its content"),
        (split("a", "MergedWithNext"), '"MergedWithNext"'),
        (split(r"a|\w+"), r'syntax at "\w+"'),
        (split(r"\p{Han}"), "syntax at"),
        (split(r"[a&&b]"), "syntax at"),
        (split(r"a{1,3}+"), "syntax at"),
        (split(r"(?i:ss)"), "syntax at"),
        (split(r"\s+$"), "syntax at"),
        (split("a*"), "empty match"),
        (split("(a"), "not valid"),
    ],
)
def test_refusal(build, tmp_path, changes, phrase):
    path = tmp_path / "tokenizer.json"
    model = {"type": "BPE", "vocab": {"a": 0}, "merges": []}
    update(path, model=model, pre_tokenizer={"type": "ByteLevel"}, decoder={"type": "ByteLevel"})
    update(path, **changes)
    with pytest.raises(Refused, match=r"tokenizer\.json: ") as refusal:
        Driver(build, tmp_path).encode(["a"])
    assert phrase in str(refusal.value)
