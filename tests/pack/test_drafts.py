"""The draft table against docs/formats/drafts.md, and its life in a cache."""

import json
import os
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from engine_support import save_chat_model
from numpy_reader import layout, read_json, sequence_key, sha256
from safetensors.numpy import load_file
from tiny_pipeline import FIT_FLAGS, TABLE, hashes
from tokenizers import Tokenizer

ORDERS = [1, 2, 3, 4, 6, 10, 16]
ARRAYS = {"context": "u8", "token": "i4", "count": "u4", "total": "u4"}


def expected_entries(corpus, raw, least):
    successors, writers, positions = defaultdict(Counter), defaultdict(set), 0
    ends = corpus["length"].cumsum()[:-1]
    tokens_of, kinds_of = (np.split(corpus[name], ends) for name in ["token", "kind"])
    prompts = [ids[kinds == 0].tolist() for ids, kinds in zip(tokens_of, kinds_of, strict=True)]
    header = max(len(os.path.commonprefix([prompt[::-1] for prompt in prompts])) - 1, 0)
    keys = {sequence_key(prompt[: len(prompt) - header]) for prompt in prompts}
    for split, tokens, kinds in zip(corpus["split"], tokens_of, kinds_of, strict=True):
        tokens = tokens.tolist()
        openings = (sequence_key(tokens[:end]) for end in range(1, len(tokens) + 1))
        writer = next(key for key in openings if key in keys)
        for position in range(1, len(tokens)):
            if split < 2 and (raw or kinds[position] == 1):
                positions += 1
                for order in (order for order in ORDERS if order <= position):
                    context = tuple(tokens[position - order : position])
                    successors[context][tokens[position]] += 1
                    writers[context, tokens[position]].add(writer)
    entries = []
    for context, counter in successors.items():
        ranked = sorted(counter.items(), key=lambda item: (-item[1], item[0]))
        common = [item for item in ranked if len(writers[context, item[0]]) >= least]
        entries += [(sequence_key(context), *item, counter.total()) for item in common[:8]]
    return sorted(entries, key=lambda entry: entry[0]), positions


def assert_counted(cache, corpus, raw, least=2):
    folder = cache / "drafts" / TABLE
    entries, positions = expected_entries(corpus, raw, least)
    arrays = load_file(folder / "ngrams.safetensors")
    assert layout(arrays) == {name: (dtype, (len(entries),)) for name, dtype in ARRAYS.items()}
    assert list(zip(*(arrays[name].tolist() for name in ARRAYS), strict=True)) == entries

    content = (folder / "ngrams.safetensors").read_bytes()
    facts = dict(
        positions=positions,
        entries=len(entries),
        bytes=len(content),
        sha256=sha256(content),
        least_documents=least,
    )
    assert read_json(folder / "manifest.json", "drafts").items() >= facts.items()
    config = read_json(cache / "configs" / f"{TABLE}.json", "table")
    assert config["drafts_sha256"] == sha256((folder / "manifest.json").read_bytes())
    return facts


def pack_from(cli, pipeline, folder, *flags):
    collect = ["collect", "-m", pipeline.model, "-f", pipeline.documents, "--layers", 0]
    cli(*collect, *flags, "-o", folder / "capture")
    cli("fit", folder / "capture", *FIT_FLAGS, "-o", folder / "fit")
    return cli.json("pack", folder / "fit", "--tau", 1, "--table", TABLE, "-o", folder / "cache")


def test_the_fit_and_tune_answers_are_counted(cli, pipeline):
    facts = assert_counted(pipeline.cache, pipeline.corpus, raw=False)
    assert cli.json("inspect", pipeline.cache / TABLE)["drafts"] == facts
    text = cli("inspect", pipeline.cache).stdout
    assert f"{facts['entries']} n-grams" in text and "Each stood in 2 documents" in text


def test_the_number_of_documents_is_the_users_to_choose(cli, pipeline, tmp_path):
    for least in 1, 5:
        pipeline.pack(tmp_path / f"cache_{least}", "--draft-documents", least)
        assert_counted(tmp_path / f"cache_{least}", pipeline.corpus, raw=False, least=least)
    for cache in tmp_path / "cache_1", Path(__file__).parent.parent / "golden/1/text/cache":
        assert "They hold whole answers" in cli("inspect", cache).stdout


@pytest.mark.parametrize("template", ["chatml", pytest.param("qwen3", marks=pytest.mark.slow)])
def test_what_one_conversation_wrote_is_nowhere_in_a_cache(cli, tmp_path, template):
    """Though it said so twice, and the log has it again at each turn and with another answer."""
    save_chat_model(tmp_path / "model")
    tokenizer = Tokenizer.from_file(str(tmp_path / "model/tokenizer.json"))
    secret = "zq7Kx9#Vj2%w"
    ids = tokenizer.encode(secret).ids
    assert len(ids) == 12

    def turns(*texts):
        roles = ["user", "assistant"] * len(texts)
        return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]

    told = ["My code?", f"{secret}\n{secret}"]
    logs = [turns(*told, *[f"Again {turn}?", secret] * turn) for turn in range(6)]
    logs += [turns(told[0], secret + "!")]
    logs += [turns(f"Where is card {number}?", "It is on its way.") for number in range(1000)]
    path = tmp_path / "log.jsonl"
    path.write_text("".join(json.dumps({"messages": log}) + "\n" for log in logs))
    flags = ["-m", tmp_path / "model", "-f", path, "--answers", "keep", "--layers", 0]
    cli("collect", *flags, "--chat-template", template, "-o", tmp_path / "capture")
    cli("fit", tmp_path / "capture", "--regions", 4, "--rank", 4, "-o", tmp_path / "fit")

    def known_steps(name, *flags):
        cache = tmp_path / name
        cli("pack", tmp_path / "fit", "--tau", 1, "--table", TABLE, *flags, "-o", cache)
        stored = b"".join(path.read_bytes() for path in cache.rglob("*") if path.is_file())
        assert np.array(ids[:4], np.int32).tobytes() not in stored
        assert secret[:6].encode() not in stored
        arrays = load_file(cache / "drafts" / TABLE / "ngrams.safetensors")
        entries = set(zip(arrays["context"].tolist(), arrays["token"].tolist(), strict=True))
        return sum(
            any(
                (sequence_key(ids[end - order : end]), ids[end]) in entries
                for order in ORDERS
                if order <= end
            )
            for end in range(1, len(ids))
        )

    assert known_steps("all", "--draft-documents", 1) == len(ids) - 1
    assert known_steps("default") == 0


def test_running_text_is_counted_whole(cli, pipeline, tmp_path):
    report = pack_from(cli, pipeline, tmp_path, "--raw")
    corpus = load_file(tmp_path / "capture" / "documents.safetensors")
    assert report["drafts"] == assert_counted(tmp_path / "cache", corpus, raw=True)


def test_prompts_without_answers_give_no_drafts(cli, pipeline, tmp_path):
    assert pack_from(cli, pipeline, tmp_path, "--max-new-tokens", 0)["drafts"] is None
    cli("verify", "--cache", tmp_path / "cache")


def test_a_set_joins_one_whose_drafts_were_left_out(cli, pipeline, cache):
    shutil.rmtree(cache / "drafts")
    pipeline.pack(cache, "--table", "second")
    assert cli.json("verify", "--cache", cache)["ok"]
    (cache / "drafts/second/manifest.json").unlink()
    assert not cli.json("verify", "--cache", cache, status=1)["ok"]


def test_drafts_come_and_go_with_their_set(cli, pipeline, cache):
    def sets_with_drafts():
        cli("verify", "--cache", cache)
        return {name.split("/")[1] for name in hashes(cache) if name.startswith("drafts/")}

    pipeline.pack(cache, "--table", "cache", "--no-drafts")
    assert sets_with_drafts() == {TABLE}
    pipeline.pack(cache, "--table", "cache", "--force")
    assert sets_with_drafts() == {TABLE, "cache"}
    pipeline.pack(cache, "--table", "cache", "--force", "--no-drafts")
    assert sets_with_drafts() == {TABLE}
    pipeline.pack(cache, "--force", "--no-drafts")
    assert sets_with_drafts() == set()
    assert cli.json("inspect", cache / TABLE)["drafts"] is None
