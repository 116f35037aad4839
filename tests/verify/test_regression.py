"""The hit rates of a small table for the default model, on datasets/, against those recorded.

After a change that improves them, `MLP_CACHE_RECORD=1 make test-slow` records them again.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy_reader import sha256
from tiny_pipeline import edited_json, write_checksums

pytestmark = pytest.mark.slow

DATA = Path(__file__).resolve().parents[2] / "datasets" / "support_desk"
BASELINE = Path(__file__).with_name("support_desk_baseline.json")
TABLE = "cache_32mib"
LAYER = 15
# Processors round differently, and so write other answers and fit other regions. Over processors
# and seeds, one layer's hit rate spans 0.08 and the mean of the four spans 0.02.
TOLERANCES = ["--hit-tolerance", 0.12, "--violation-tolerance", 0.04]
MEAN_HIT_TOLERANCE = 0.03


@pytest.fixture(scope="module")
def built(cli, real_model, tmp_path_factory):
    cache = tmp_path_factory.mktemp("regression") / "cache"
    flags = ["-m", real_model, "-f", DATA / "train.csv", "--column", "text", "--limit", 400]
    flags += ["--system", "You are an online shop's support assistant.", "--max-new-tokens", 16]
    cli("build", *flags, "--layers", f"2,8,{LAYER},24", "--tau", 0.003, "-o", cache)
    return cache


def verify(cache):
    return ["verify", "--cache", cache, "-f", DATA / "test.csv", "--column", "text", "--limit", 50]


def mean_hit_rate(report):
    return np.mean([layer["hit_rate"] for layer in report["layers"]])


def test_no_layer_has_got_worse(cli, built):
    if os.environ.get("MLP_CACHE_RECORD"):
        BASELINE.write_text(json.dumps(cli.json(*verify(built)), indent=2) + "\n")
    report = cli.json(*verify(built), "--baseline", BASELINE, *TOLERANCES)
    assert report["ok"]
    recorded = json.loads(BASELINE.read_text())
    assert mean_hit_rate(report) >= mean_hit_rate(recorded) - MEAN_HIT_TOLERANCE


def test_a_gate_that_passes_too_much_is_caught(cli, built, tmp_path):
    cache = shutil.copytree(built, tmp_path / "cache")
    folder = cache / TABLE / f"layer_{LAYER}"
    arrays = dict(np.load(folder / "control.npz"))
    for name in "other_gate_threshold", "other_screen_threshold":
        arrays[name] += 2
    np.savez(folder / "control.npz", **arrays)
    with edited_json(folder / "manifest.json") as manifest:
        manifest["control_arrays_sha256"] = sha256(b"".join(map(bytes, arrays.values())))
    with edited_json(cache / "configs" / f"{TABLE}.json") as config:
        [entry] = [entry for entry in config["manifests"] if entry["layer"] == LAYER]
        entry["sha256"] = sha256((folder / "manifest.json").read_bytes())
    write_checksums(cache)
    refusal = cli.refusal(*verify(cache), "--baseline", BASELINE, *TOLERANCES, status=1)
    assert "violation_rate rose" in refusal and f"most in layer {LAYER}" in refusal
