"""The certificate, against Transformers and the NumPy reader."""

import math
import re
import shutil

import numpy as np
import pytest
from cached_model import CachedModel
from engine_support import id_lines
from numpy_reader import Table, sequence_key, split_of
from tiny_models import make_llama, random_prompts, write_prompts
from tiny_pipeline import FIT_FLAGS, LAYERS, TABLE, TAU, edited_json, hashes, write_checksums


def p_value(shares, alpha):
    """As docs/method.md has it."""
    hits, violations = np.array(shares).T
    bets = {0.99: 0.88, 0.5: 0.04, 0.25: 0.04, 0.1: 0.04}
    return 1 / sum(
        wealth * np.prod(1 + stake * (alpha * hits - violations) / (1 - alpha))
        for stake, wealth in bets.items()
    )


def audit(table, passages):
    """Each document's errors, [layers, positions that are asked], and NaN where it missed."""
    model = CachedModel(table, LAYERS)
    reads = (model.read(tokens[:-1], length) for _, tokens, length in passages)
    return [np.array([read.errors[layer][1:] for layer in LAYERS]) for read in reads]


def assert_measured(pipeline, cache):
    table = Table(cache)
    errors = audit(table, [*pipeline.passages(2), *pipeline.passages(3)])
    counts = np.array([[each.size, np.isfinite(each).sum(), (each > TAU).sum()] for each in errors])
    certificate = table.config["certificate"]
    assert certificate["documents"] == len(errors)
    found = [certificate[key] for key in ("calls", "n", "k")]
    assert found == pytest.approx(counts.sum(axis=0), abs=3)
    return certificate, counts[:, 1:] / counts[:, :1]


def test_the_target_holds_in_each_layer_of_the_cached_model(pipeline, tmp_path):
    """Each layer alone would meet it; the later ones get the earlier ones' errors."""
    pipeline.pack(tmp_path / "cache", "--violation-target", 0.1, "--no-certificate")
    table = Table(tmp_path / "cache")
    errors = np.concatenate(audit(table, pipeline.passages(1)), axis=1)
    for layer, own in zip(LAYERS, errors, strict=True):
        record = table.layers[layer].manifest["other"]
        assert record["tune_rows"] == own.size
        assert record["tune_hits"] == pytest.approx(np.isfinite(own).sum(), rel=0.03)
        assert (own > TAU).sum() <= 0.082 * np.isfinite(own).sum()
    new = np.concatenate(audit(table, [*pipeline.passages(2), *pipeline.passages(3)]), axis=1)
    assert 0 < (new > TAU).sum() <= 0.1 * np.isfinite(new).sum()


def test_by_default_it_bounds_the_table_as_it_is(cli, pipeline):
    certificate, shares = assert_measured(pipeline, pipeline.cache)
    k, n, alpha = (certificate[key] for key in ("k", "n", "alpha"))
    assert k / n < alpha < 2 * 0.15 and p_value(shares, alpha) == pytest.approx(0.05, rel=0.2)
    assert pipeline.table.config["gate_shift"] == 0
    sentence = f"With 95% confidence, at most {math.ceil(alpha * 1e4) / 100:g}% of the hits"
    assert sentence in cli("inspect", pipeline.cache).stdout
    assert cli.json("inspect", pipeline.cache)["tables"][0]["certificate"] == certificate


def test_alpha_tightens_the_gates_and_nothing_else(cli, pipeline, tmp_path):
    loose = ["--violation-target", 1, "--delta", 0.3]
    pipeline.pack(tmp_path / "loose", *loose)
    usual = Table(tmp_path / "loose").config["certificate"]
    alpha = 0.95 * usual["alpha"]
    pipeline.pack(tmp_path / "strict", *loose, "--alpha", alpha)
    certificate, shares = assert_measured(pipeline, tmp_path / "strict")
    assert (certificate["alpha"], certificate["delta"]) == pytest.approx((alpha, 0.3))
    assert p_value(shares, alpha) <= 0.3
    assert Table(tmp_path / "strict").config["gate_shift"] < 0 and certificate["n"] < usual["n"]
    changed = {
        name for name, _ in hashes(tmp_path / "strict").items() - hashes(tmp_path / "loose").items()
    }
    assert changed == {"README.md", "SHA256SUMS", f"configs/{TABLE}.json"}


def test_an_alpha_out_of_reach_leaves_an_uncertified_table(cli, pipeline, tmp_path):
    done = pipeline.pack(tmp_path / "cache", "--alpha", 0.001, status=1)
    assert "not certified" in done.stdout and "the nearest target is --alpha 0." in done.stderr
    config = Table(tmp_path / "cache").config
    assert config["certificate"]["certified"] is False and config["gate_shift"] == 0


def test_it_says_how_many_documents_it_would_take(pipeline, tmp_path):
    done = pipeline.pack(tmp_path / "cache", "--alpha", 0.01, "--tau", 100, status=1)
    have, need = map(int, re.search(r"have (\d+), need about (\d+)", done.stderr).groups())
    assert have == len(pipeline.corpus["key"])
    # Even with every call a hit and none a violation, 1% takes 299 of the 13% that are held out.
    assert 299 / 0.15 < need < 2 * 299 / 0.11


def test_a_bound_that_says_nothing_is_no_certificate(cli, pipeline, tmp_path):
    flags = [*pipeline.collect_flags, *FIT_FLAGS, "--limit", 150, "--tau", 100]
    certificate = cli.json("build", *flags, "-o", tmp_path / "cache")["pack"]["certificate"]
    assert certificate["certified"] is False
    assert re.search(r"too few documents.*have 1\d\d, need about \d+", certificate["reason"])


def test_plain_pack_needs_no_model(cli, pipeline, tmp_path):
    model = shutil.copytree(pipeline.model, tmp_path / "model")
    cli("collect", *pipeline.collect_flags, "-m", model, "-o", tmp_path / "capture")
    cli("fit", tmp_path / "capture", "-o", tmp_path / "fit")
    pack = ["pack", tmp_path / "fit", "--tau", 1, "-o", tmp_path / "cache", "--force"]
    assert "--no-certificate" in cli.json(*pack, "--no-certificate")["certificate"]["reason"]
    shutil.copy(pipeline.other_model / "model.safetensors", model)
    assert "could not be run" in cli.json(*pack)["certificate"]["reason"]
    shutil.rmtree(model)
    assert "not on this machine" in cli.json(*pack)["certificate"]["reason"]
    for demand in ["--alpha", 0.5], ["--max-kl", 0.1]:
        assert "give -m" in cli.refusal(*pack, *demand)
    again = ["-m", pipeline.model, "--resume"]
    assert cli.json(*pack[:-1], *again)["certificate"]["certified"] is False
    assert cli.json(*pack, *again)["certificate"]["certified"] is True


@pytest.mark.parametrize(
    "change", [{"layers": [0, 1]}, {"gate_shift": -0.5}, {"cache_prompt": False}], ids=str
)
def test_a_changed_table_is_not_certified(cli, cache, change):
    with edited_json(cache / "configs" / f"{TABLE}.json") as config:
        config |= change
    write_checksums(cache)
    assert "not certified: it has changed" in cli("inspect", cache).stdout


@pytest.mark.parametrize("command", ["run", "verify"])
def test_other_layers_or_weights_void_it(cli, pipeline, command):
    arguments = [command, "--cache", pipeline.cache, "-f", "-"]
    documents = id_lines(pipeline.unseen_prompts(3))
    assert cli.json(*arguments, "--layers", "0-2", input=documents)["certified"] is True
    for flags in ["--layers", "0,1"], ["--weights", "int8"]:
        done = cli(*arguments, *flags, "--json", input=documents)
        assert (
            f"certified with other {flags[0]}" in done.stderr and '"certified":false' in done.stdout
        )


@pytest.mark.unsanitized(reason="it limits the memory")
def test_a_certificate_that_nobody_asked_for_gives_way_to_the_memory(cli, tmp_path):
    make_llama(max_position_embeddings=8000).save_pretrained(tmp_path / "model")
    longs = ([first] + [5] * 7000 for first in range(3, 90))
    long = next(ids for ids in longs if split_of(sequence_key(ids)) == 2)
    documents = write_prompts(tmp_path / "d.jsonl", [*random_prompts(100), long])
    flags = ["-m", tmp_path / "model", "-f", documents, "--raw", "--layers", 0]
    cli("collect", *flags, "-o", tmp_path / "capture")
    cli("fit", tmp_path / "capture", *FIT_FLAGS, "-o", tmp_path / "fit")
    done = cli("pack", tmp_path / "fit", "--tau", 1, "--memory", "46MiB", "-o", tmp_path / "cache")
    assert "no certificate: running the model needs" in done.stderr
    assert "no calibration" not in done.stderr
