"""The draft table against docs/formats/drafts.md, and its life in a cache."""

import shutil
from collections import Counter, defaultdict

import numpy as np
from numpy_reader import layout, read_json, sequence_key, sha256
from safetensors.numpy import load_file
from tiny_pipeline import FIT_FLAGS, TABLE, hashes

ORDERS = [1, 2, 3, 4, 6, 10, 16]
ARRAYS = {"context": "u8", "token": "i4", "count": "u4", "total": "u4"}


def expected_entries(corpus, raw):
    successors, positions = defaultdict(Counter), 0
    ends = corpus["length"].cumsum()[:-1]
    documents = (np.split(corpus[name], ends) for name in ["token", "kind"])
    for split, tokens, kinds in zip(corpus["split"], *documents, strict=True):
        tokens = tokens.tolist()
        for position in range(1, len(tokens)):
            if split < 2 and (raw or kinds[position] == 1):
                positions += 1
                for order in (order for order in ORDERS if order <= position):
                    successors[tuple(tokens[position - order : position])][tokens[position]] += 1
    entries = [
        (sequence_key(context), token, count, counter.total())
        for context, counter in successors.items()
        for token, count in sorted(counter.items(), key=lambda item: (-item[1], item[0]))[:8]
    ]
    return sorted(entries, key=lambda entry: entry[0]), positions


def assert_counted(cache, corpus, raw):
    folder = cache / "drafts" / TABLE
    entries, positions = expected_entries(corpus, raw)
    arrays = load_file(folder / "ngrams.safetensors")
    assert layout(arrays) == {name: (dtype, (len(entries),)) for name, dtype in ARRAYS.items()}
    assert list(zip(*(arrays[name].tolist() for name in ARRAYS), strict=True)) == entries

    content = (folder / "ngrams.safetensors").read_bytes()
    facts = dict(
        positions=positions, entries=len(entries), bytes=len(content), sha256=sha256(content)
    )
    assert read_json(folder / "manifest.json", "drafts").items() >= facts.items()
    config = read_json(cache / "configs" / f"{TABLE}.json", "table")
    assert config["drafts_sha256"] == sha256((folder / "manifest.json").read_bytes())
    return facts


def pack_from(cli, pipeline, folder, *flags):
    collect = ["collect", "-m", pipeline.model, "-f", pipeline.documents, "--layers", 0]
    cli(*collect, *flags, "-o", folder / "capture")
    cli("fit", folder / "capture", *FIT_FLAGS, "-o", folder / "fit")
    return cli.json("pack", folder / "fit", "--table", TABLE, "-o", folder / "cache")


def test_the_fit_and_tune_answers_are_counted(cli, pipeline):
    facts = assert_counted(pipeline.cache, pipeline.corpus, raw=False)
    assert cli.json("inspect", pipeline.cache / TABLE)["drafts"] == facts
    text = cli("inspect", pipeline.cache).stdout
    assert f"{facts['entries']} n-grams" in text and "drafts hold the answers' text" in text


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
