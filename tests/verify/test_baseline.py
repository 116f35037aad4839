"""verify --baseline."""

import json

import pytest
from engine_support import id_lines
from tiny_pipeline import TABLE, edited_json, write_checksums


@pytest.fixture
def replay(cli, pipeline, cache, tmp_path):
    """The command with a baseline of its own output, and that baseline's path."""
    command = ["verify", "--cache", cache, "--replay", pipeline.capture]
    path = tmp_path / "baseline.json"
    path.write_text(cli(*command, "--json").stdout)
    return [*command, "--baseline", path], path


def test_the_same_table_passes_with_no_tolerance(cli, replay):
    assert cli.json(*replay[0], "--hit-tolerance", 0, "--violation-tolerance", 0)["ok"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_have_been_saved_by_another_shell(cli, replay, encoding):
    command, path = replay
    path.write_bytes(
        json.dumps(json.loads(path.read_text()), indent=2).replace("\n", "\r\n").encode(encoding)
    )
    assert cli.json(*command)["ok"]
    assert "in layers 2;" in cli.refusal(*command, "--layers", "0,1", status=1)


@pytest.mark.parametrize(
    "key, change, flag",
    [("hit_rate", 0.03, "--hit-tolerance"), ("violation_rate", -0.03, "--violation-tolerance")],
)
def test_it_names_the_layers_that_got_worse(cli, replay, key, change, flag):
    command, path = replay
    with edited_json(path) as baseline:
        for layer, factor in enumerate([1, -1, 1.1]):
            baseline["layers"][layer][key] += factor * change
    [failure] = cli.json(*command, status=1)["failures"]
    assert key in failure and "in layers 0,2; most in layer 2" in failure
    assert cli.json(*command, flag, 0.04)["ok"]


def test_a_stricter_and_a_looser_gate_both_fail(cli, pipeline, cache, replay):
    with edited_json(cache / "configs" / f"{TABLE}.json") as config:
        config["gate_shift"] = -0.5
    write_checksums(cache)
    assert "hit_rate fell" in cli.refusal(*replay[0], status=1)
    pipeline.pack(cache, "--violation-target", 0.01, "--force")
    replay[1].write_text(cli(*replay[0][:-2], "--json").stdout)
    pipeline.pack(cache, "--force")
    assert "violation_rate rose" in cli.refusal(*replay[0], status=1)


def test_nothing_measured_is_no_pass(cli, pipeline, cache, tmp_path):
    command = ["verify", "--cache", cache, "-f", "-"]
    baseline = tmp_path / "baseline.json"
    baseline.write_text(cli(*command, "--json", input=id_lines(pipeline.unseen_prompts(3))).stdout)
    seen = pipeline.collect_flags[pipeline.collect_flags.index("-f") + 1].read_text()
    gate = ["--baseline", baseline, "--hit-tolerance", 1]
    assert "nothing was measured" in cli.refusal(*command, *gate, input=seen, status=1)


def test_refusals(cli, pipeline, cache, replay):
    command, path = replay
    assert "give -f" in cli.refusal("verify", "--cache", cache, "--baseline", path)
    assert "same way" in cli.refusal(
        "verify", "--cache", cache, "--baseline", path, "-f", pipeline.documents
    )
    for text in "", "[1]", "{", cli("verify", "--cache", cache, "--json").stdout:
        path.write_text(text)
        assert str(path) in cli.refusal(*command)
