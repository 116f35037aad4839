"""`collect --shard`, and fits of different layers, against one process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from engine_support import json_lines, save_chat_model, turns
from tiny_pipeline import FIT_FLAGS, NEW_TOKENS, PACK_FLAGS, TAU, hashes

WORKFLOW = Path(__file__).resolve().parents[2] / "workflow"


def collect_shards(cli, flags, folder, indices):
    shards = [folder / f"shard{index}" for index in indices]
    return shards, [
        cli.json("collect", *flags, "--shard", f"{index}/{len(indices)}", "-o", shard)
        for index, shard in zip(indices, shards, strict=True)
    ]


@pytest.fixture(scope="module")
def shards(cli, pipeline, tmp_path_factory):
    return collect_shards(cli, pipeline.collect_flags, tmp_path_factory.mktemp("s"), [2, 3, 1])


def test_shards_in_any_order_give_the_fit_of_one_capture(cli, pipeline, shards, tmp_path):
    folders, reports = shards
    assert "shards" not in cli("fit", *folders, *FIT_FLAGS, "-o", tmp_path / "fit").stderr
    assert hashes(tmp_path / "fit") == hashes(pipeline.fit)
    rows = [report["rows"] for report in reports]
    assert sum(rows) == len(pipeline.rows["kind"]) and max(rows) < 1.5 * min(rows)
    assert sum(report["documents"]["read"] for report in reports) == len(pipeline.prompts)
    replays = [word for folder in folders for word in ("--replay", folder)]
    whole = cli.json("verify", "--cache", pipeline.cache, "--replay", pipeline.capture)
    assert cli.json("verify", "--cache", pipeline.cache, *replays) == whole


def test_answers_to_one_question_survive_in_different_shards(cli, tmp_path):
    save_chat_model(tmp_path / "model")
    logs = [turns(("user", f"Card {n % 40}?"), ("assistant", f"In {n} days.")) for n in range(200)]
    (tmp_path / "log").write_text(json_lines([{"messages": log} for log in [*logs, []]]))
    flags = ["-m", tmp_path / "model", "-f", tmp_path / "log", "--answers", "keep"]
    whole = cli.json("collect", *flags, "-o", tmp_path / "whole")
    folders, reports = collect_shards(cli, flags, tmp_path, range(12))  # some splits run out
    for key, count in whole["documents"].items():
        assert sum(report["documents"][key] for report in reports) == count
    cli("fit", tmp_path / "whole", "-o", tmp_path / "one")
    cli("fit", *sorted(folders), "-o", tmp_path / "many")
    assert hashes(tmp_path / "many") == hashes(tmp_path / "one")


def test_shards_keep_within_max_rows_together(cli, pipeline, tmp_path):
    flags = [*pipeline.collect_flags, "--max-rows", 2000]
    _, reports = collect_shards(cli, flags, tmp_path, range(3))
    assert 1700 < sum(report["rows"] for report in reports) <= 2000


def test_a_missing_or_repeated_shard_is_named(cli, pipeline, shards, tmp_path):
    first, second, _ = shards[0]
    assert cli("fit", first, second, "-o", tmp_path / "a").stderr.count("2 of its 3 shards") == 1
    assert "same shard" in cli.refusal("fit", first, second, first, "-o", tmp_path / "b")
    for wrong in "4/3", "1", "/3", "1/0", "1/3x", "1/-3":
        flags = [*pipeline.collect_flags, "--shard", wrong, "-o", tmp_path / "c"]
        assert "i/N" in cli.refusal("collect", *flags)


def test_fits_of_different_layers_pack_as_one(cli, pipeline, shards, tmp_path):
    for layers in "1", "0,2":
        cli("fit", pipeline.capture, *FIT_FLAGS, "--layers", layers, "-o", tmp_path / layers)
    cli("pack", tmp_path / "1", tmp_path / "0,2", *PACK_FLAGS, "-o", tmp_path / "cache")
    assert hashes(tmp_path / "cache") == hashes(pipeline.cache)
    assert "has layer 1" in cli.refusal("pack", tmp_path / "1", pipeline.fit, "-o", tmp_path / "x")
    cli("fit", shards[0][0], "--layers", 0, "-o", tmp_path / "0")
    assert "other rows" in cli.refusal("pack", tmp_path / "1", tmp_path / "0", "-o", tmp_path / "x")


@pytest.mark.slow
def test_the_workflow_gives_the_cache_of_build_and_reruns_only_what_changed(
    cli, pipeline, tmp_path
):
    system = "It's $(touch pwned) {text}"
    recipe = {"tau": TAU, "budget": "48KiB"}
    collect = {"model": str(pipeline.model), "max_new_tokens": NEW_TOKENS, "system": system}
    job = {"program": str(cli.path), "files": [str(pipeline.documents)], "output": "my cache"}
    job |= {"shards": 3, "layer_groups": 2, "collect": collect, "pack": recipe}
    (tmp_path / "job.json").write_text(json.dumps(job))

    def snakemake():
        profile = ["--profile", WORKFLOW / "profiles/local", "--configfile", "job.json"]
        command = [sys.executable, "-m", "snakemake", "-s", WORKFLOW / "Snakefile", *profile]
        done = subprocess.run(
            command, cwd=tmp_path, env=cli.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    snakemake()
    flags = [*pipeline.collect_flags, "--system", system, "--tau", TAU, "--budget", "48KiB"]
    built = cli.json("build", *flags, "-o", tmp_path / "built")
    assert hashes(tmp_path / "my cache") == hashes(tmp_path / "built")
    work = tmp_path / "my cache.work"
    assert json.loads((work / "verify.json").read_text())["hit_rate"] == built["verify"]["hit_rate"]

    times = {log.name: log.stat().st_mtime_ns for log in (work / "logs").iterdir()}
    job["pack"]["budget"], job["fit"] = "16KiB", {"budget": "48KiB"}
    (tmp_path / "job.json").write_text(json.dumps(job))
    snakemake()
    rerun = {
        name for name, time in times.items() if (work / "logs" / name).stat().st_mtime_ns > time
    }
    assert rerun == {"pack.log", "verify.log"}
    assert sorted(os.listdir(tmp_path / "my cache/configs")) == [
        "cache_16kib.json",
        "cache_48kib.json",
    ]
