"""probe, against the builds that it foretells."""

import json
import math

import pytest
from engine_support import id_lines
from tiny_models import random_prompts
from tiny_pipeline import TAU


def test_it_foretells_a_larger_build_and_keeps_nothing(cli, pipeline, tmp_path):
    flags = [*pipeline.collect_flags, "--tau", TAU]
    (tmp_path / "scratch").mkdir()
    report = cli.json("probe", *flags, "--max-rows", 3000, "--scratch-dir", tmp_path / "scratch")
    assert list((tmp_path / "scratch").iterdir()) == []
    built = cli.json("build", *flags, "-o", tmp_path / "cache")
    assert (
        report["distinct_documents"]
        == built["collect"]["distinct_documents"]
        > 2 * report["sampled_documents"]
    )
    rows = [point["fit_rows"] for point in report["curve"]]
    assert rows == pytest.approx([rows[2] / 4, rows[2] / 2, rows[2]], rel=0.15)
    projected = report["projected"]
    assert projected["fit_rows"] == pytest.approx(built["fit"]["fit_rows"], rel=0.1)
    first, _, last = (1 - point["hit_rate"] for point in report["curve"])
    doublings = math.log2(projected["fit_rows"] / rows[2])
    assert 1 - projected["hit_rate"] == pytest.approx(
        last * (last / first) ** (doublings / 2), rel=1e-3
    )
    actual = built["verify"]["hit_rate"]["generated"]
    assert abs(projected["hit_rate"] - actual) < abs(1 - last - actual)
    assert report["more_data_helps"] is True


def test_a_wide_workload_does_not_pay(cli, pipeline):
    flags = ["probe", "-m", pipeline.model, "-f", "-", "--raw", "--tau", 0.001]
    documents = id_lines(random_prompts(300))
    assert cli.json(*flags, input=documents)["pays"] is False
    assert "unlikely to pay" in cli(*flags, input=documents).stdout
    assert cli.json(*flags, "--tau", 10, input=documents)["pays"] is True
    assert "too little data" in cli.refusal(*flags, input=id_lines([[5, 6, 7]]))


def test_by_default_it_foretells_the_search_and_both_judge_alike(cli, pipeline, tmp_path):
    for quality, pays in ([], True), (["--tau", 0.004], False):
        flags = [*pipeline.collect_flags, *quality]
        report = cli.json("probe", *flags)
        built = cli("build", *flags, "--json", "--force", "-o", tmp_path / "cache")
        actual = json.loads(built.stdout)["verify"]["hit_rate"]["generated"]
        assert report["max_kl"] == (None if quality else 0.01)
        assert report["projected"]["hit_rate"] == pytest.approx(actual, abs=0.1) and actual > 0
        assert report["pays"] is pays and ("unlikely to pay" in built.stderr) is not pays
