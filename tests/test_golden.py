"""What each released format version stored still opens, and means what it did."""

import json
import subprocess

import numpy as np
import pytest
from engine_support import id_lines, our_logits, their_logits
from golden_files import (
    GOLDEN,
    GOLDEN_LAYERS,
    GOLDEN_MODELS,
    PROMPT,
    RECIPE,
    copy_model,
    place_in_hub,
    tune_rows,
)
from tiny_pipeline import hashes
from transformers import AutoModelForCausalLM


@pytest.fixture(params=sorted(GOLDEN.iterdir()), ids=lambda path: path.name)
def golden(request):
    return request.param


@pytest.fixture
def expected(golden):
    return json.loads((golden / "expected.json").read_text())


def test_no_file_has_changed(golden, expected):
    found = hashes(golden)
    del found["expected.json"]
    assert found == expected["files"]


@pytest.mark.parametrize("kind", ["text", "images"])
def test_each_stage_goes_on_from_what_was_stored(cli, golden, expected, kind, tmp_path):
    capture, fit, cache = (golden / kind / name for name in ["capture", "fit", "cache"])
    for path in capture, fit, cache:
        assert cli.json("inspect", path)["kind"] == path.name
    cli("pack", fit, *RECIPE[4:], "-o", tmp_path / "repacked")
    cli("fit", capture, *RECIPE[:4], "-o", tmp_path / "fit")
    cli("pack", tmp_path / "fit", *RECIPE[4:], "-o", tmp_path / "refitted")
    stored, *others = (
        cli.json("verify", "--cache", each, "--replay", capture)["hit_rate"]
        for each in (cache, tmp_path / "repacked", tmp_path / "refitted")
    )
    assert stored == expected[kind]
    part = "vision" if kind == "images" else "other"
    assert all(rates[part] > 0 for rates in [stored, *others])


def check_lookups(build, cache, layer, rows, expected):
    command = [build / "tests/tools/lookup_rows", cache, str(layer)]
    output = subprocess.check_output(command, input=rows.tobytes())
    answers = np.frombuffer(output, np.float32).reshape(len(rows), -1)
    assert any(expected["hits"]) and answers[:, 0].tolist() == expected["hits"]
    assert answers[:, 1:].sum(1) == pytest.approx(expected["output_sums"], abs=1e-4)


def test_lookups_give_what_they_gave(build, golden, expected):
    rows = tune_rows(golden / "text/fit", "other")
    check_lookups(build, golden / "text/cache", 1, rows, expected)


@pytest.mark.parametrize("golden", sorted(GOLDEN_LAYERS.iterdir()), ids=lambda path: path.name)
def test_later_versions_of_a_layer_mean_what_they_did(cli, build, golden, expected, tmp_path):
    test_no_file_has_changed(golden, expected)
    check_lookups(build, golden / "cache", 0, np.float32(expected["rows"]), expected)
    flags = ["--cache", golden / "cache", "-f", golden / "new.jsonl"]
    report = cli.json("verify", *flags, env=place_in_hub(golden / "model", tmp_path))
    assert report["kl"] == pytest.approx(expected["kl"], rel=0.1)
    for key in "partial_hit_rate", "work_saved":
        assert report[key]["generated"] == pytest.approx(expected[key], abs=0.02)


@pytest.mark.parametrize(
    "golden", sorted([*GOLDEN.iterdir(), *GOLDEN_MODELS.iterdir()]), ids=lambda path: path.name
)
def test_the_converted_model_gives_its_logits(cli, build, golden, expected, tmp_path):
    test_no_file_has_changed(golden, expected)
    prompt = expected.get("prompt", PROMPT)
    folder = copy_model(golden / "model", tmp_path / "model")
    theirs = AutoModelForCausalLM.from_pretrained(folder, dtype="float32", trust_remote_code=True)
    for logits in our_logits(cli, build, folder, [prompt]), their_logits(theirs.eval(), [prompt]):
        assert logits[-1, :40] == pytest.approx(expected["logits"], abs=1e-3)


def test_the_table_knows_its_model_and_its_drafts_are_read(cli, golden, tmp_path):
    options = {"env": place_in_hub(golden / "model", tmp_path), "input": id_lines([PROMPT] * 3)}
    flags = ["run", "--cache", golden / "text/cache", "-f", "-", "--max-new-tokens", 20]
    assert cli.json(*flags, **options)["hit_rate"]["combined"] > 0
    exact = cli.json(*flags, "--exact", **options)
    assert exact["results"] == cli.json(*flags, "--layers", "none", **options)["results"]
