"""The certificate, against Transformers and the NumPy reader."""

import math
import shutil

import numpy as np
import pytest
from cached_model import CachedModel
from engine_support import id_lines
from numpy_reader import Table, sequence_key
from tiny_pipeline import LAYERS, ROUNDING, TABLE, TAU, edited_json, hashes, write_checksums


def binomial_cdf(k, n, rate):
    return sum(math.comb(n, i) * rate**i * (1 - rate) ** (n - i) for i in range(k + 1))


def assert_draws(pipeline, cache):
    table = Table(cache)
    model = CachedModel(table, LAYERS)
    errors, doubtful = [], 0
    for key, tokens, prompt_length in pipeline.passages(2):
        call = sequence_key([key]) % ((len(tokens) - 2) * len(LAYERS))
        position, layer = divmod(call, len(LAYERS))
        read = model.read(tokens[: position + 2], prompt_length)
        errors.append(read.errors[layer][-1])
        doubtful += read.margin <= ROUNDING / 100
    certificate = table.config["certificate"]
    assert certificate["documents"] == len(errors) and doubtful <= 2
    assert abs(certificate["n"] - np.isfinite(errors).sum()) <= doubtful
    assert abs(certificate["k"] - (np.array(errors) > TAU).sum()) <= doubtful
    return certificate


def test_by_default_it_bounds_the_table_as_it_is(cli, pipeline):
    certificate = assert_draws(pipeline, pipeline.cache)
    k, n, alpha = (certificate[key] for key in ("k", "n", "alpha"))
    assert n >= 15 and binomial_cdf(k, n, alpha) == pytest.approx(0.05)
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
    certificate = assert_draws(pipeline, tmp_path / "strict")
    assert (certificate["alpha"], certificate["delta"]) == pytest.approx((alpha, 0.3))
    assert binomial_cdf(certificate["k"], certificate["n"], alpha) <= 0.3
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
    assert (
        "299 drawn hits" in done.stderr
        and f"have {len(pipeline.corpus['key'])} documents" in done.stderr
    )


def test_plain_pack_needs_no_model(cli, pipeline, tmp_path):
    model = shutil.copytree(pipeline.model, tmp_path / "model")
    cli("collect", *pipeline.collect_flags, "-m", model, "--limit", 200, "-o", tmp_path / "capture")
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
