"""What every command shares, and `inspect`."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from engine_support import id_lines
from numpy_reader import read_json
from tiny_pipeline import LAYERS, TABLE

COMMANDS = [
    "probe",
    "build",
    "run",
    "serve",
    "grow",
    "bench",
    "sweep",
    "eval",
    "verify",
    "inspect",
    "download",
    "distill",
    "collect",
    "fit",
    "pack",
]
TAKE_SEVERAL = ["eval", "fit", "pack", "sweep"]
NEED_MORE = ["download", "eval", "serve"]  # than the pipeline has: a hub, a tokenizer or a client
SPLITS = ["fit", "tune", "certify", "test"]


def test_the_front_end(cli):
    assert re.findall(r"^  (\w+)", cli("--help").stdout, re.MULTILINE) == COMMANDS
    assert re.fullmatch(r"mlp-cache \d+\.\d+\.\d+\n", cli("--version").stdout)
    assert "no command" in cli.refusal()
    assert '"pakc"' in cli.refusal("pakc")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_version_and_wrong_flags(cli, command, tmp_path):
    done = cli(command, "--help")
    assert done.stdout.startswith(f"Usage: mlp-cache {command} ") and not done.stderr
    flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", done.stdout, re.MULTILINE)
    assert len(flags) == len(set(flags)) and {"--json", "--quiet", "--threads"} <= set(flags)
    assert cli(command, "--version").stdout == cli("--version").stdout
    for wrong, phrase in (
        *([] if command == "serve" else [([], "give")]),  # serve needs no flag
        (["--bogus"], "--bogus"),
        (["--threads"], "--threads needs a value"),
        (["--threads", "0"], "--threads 0"),
        (["--json=1"], "--json"),
        (["one", "two"], "one: " if command in TAKE_SEVERAL else "unexpected argument"),
    ):
        done = cli(command, *wrong, status=2, cwd=tmp_path)
        assert re.fullmatch(f"mlp-cache: error: .*{phrase}.*\n", done.stderr) and not done.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [each for each in COMMANDS if each not in NEED_MORE])
def test_quiet_keeps_the_result_and_nothing_else(cli, pipeline, command, tmp_path):
    arguments = {
        "build": [*pipeline.collect_flags, "--limit", 60, "--layers", 0, "-o", "output"],
        "run": [*pipeline.collect_flags, "--limit", 9, "--max-tokens", 13],
        "bench": [*pipeline.collect_flags, "--limit", 9, "--max-tokens", 13],
        "verify": ["--cache", pipeline.cache, "-f", pipeline.documents],
        "inspect": [pipeline.cache],
        "distill": [*pipeline.collect_flags, "--steps", 1, "--length", 9, "--limit", 9]
        + ["--engram-slots", 53, "--no-trials", "-o", "output"],
        "probe": [*pipeline.collect_flags, "--limit", 60, "--layers", 0],
        "sweep": [pipeline.fit, "--tau", 0.02, "--budget", "1MiB", "-o", "output"],
        "collect": [*pipeline.collect_flags, "--limit", 9, "--max-tokens", 8, "-o", "output"],
        "fit": [pipeline.capture, "--layers", 0, "-o", "output"],
        "pack": [pipeline.fit, "--layers", 0, "-o", "output"],
        "grow": ["--cache", pipeline.cache, "-f", pipeline.documents],
    }
    done = cli(command, *arguments[command], "--quiet", cwd=tmp_path)
    assert done.stdout and not done.stderr


@pytest.mark.parametrize(
    "arguments, phrase",
    [
        (["verify", "--cache", "absent"], "absent: is not a cache"),
        (["verify", "--cache", "fit"], "fit: is not a cache"),
        (["verify", "--cache", "cache", "--table", "other"], TABLE),
        (["verify", "--cache", "cache", "--layers", "3"], "--layers"),
        (["verify", "--cache", "cache", "--replay", "fit"], "fit: is not a capture"),
        (["verify", "--cache", "cache", "--replay", "capture", "-f", "-"], "give one"),
        (["run", "--question", "Why?", "--layers", "1"], "--cache"),
        (["pack", "capture", "-o", "output"], "capture: is not a fit"),
        (["pack", "fit", "-o", "output", "--layers", "none"], "--layers"),
        (["pack", "fit", "-o", "output", "--tau", "nan"], "--tau"),
        (["pack", "fit", "-o", "output", "--budget", "-1"], "--budget"),
        (["inspect", "model"], "model: is not a capture, a fit, a cache or a table"),
        (["inspect", "absent"], "absent"),
        (["inspect", "fit", "--table", TABLE], "--table"),
    ],
)
def test_unusable_input_exits_with_2(cli, pipeline, arguments, phrase):
    assert phrase in cli.refusal(*arguments, cwd=pipeline.folder)


def test_a_failing_system_exits_with_3(cli, pipeline, tmp_path):
    with open("/dev/full", "w") as full:
        command = [cli.path, "verify", "--cache", pipeline.cache]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=cli.environment)
    assert done.returncode == 3 and b"standard output" in done.stderr
    alone = type(cli)(shutil.copy(cli.path, tmp_path), cli.environment | {"PATH": str(tmp_path)})
    assert "mlp-cache-pack" in alone.refusal("pack", status=3)


def by_split(splits):
    return dict(zip(SPLITS, np.bincount(splits).tolist(), strict=True))


def inspect(cli, pipeline, path, kind, phrase):
    """The JSON, after checking the text and what every kind reports."""
    text = cli("inspect", path).stdout
    assert f": a {kind}\n" in text and phrase in text
    assert str(pipeline.model) in text and "hold the documents' text" in text
    report = cli.json("inspect", path)
    assert report["kind"] == kind
    (part,) = report.get("tables", [report])
    assert part["model"] == pipeline.table.config["model"]
    assert part["documents"] == by_split(pipeline.corpus["split"])
    return part


def test_inspect_a_capture(cli, pipeline):
    kinds = pipeline.rows["kind"]
    report = inspect(cli, pipeline, pipeline.capture, "capture", f"{len(kinds)} rows each")
    assert report["layers"] == LAYERS
    assert (report["rows"], report["generated_rows"]) == (len(kinds), (kinds == 1).sum())
    assert report["rows_by_split"] == by_split(pipeline.corpus["split"][pipeline.rows["document"]])


def test_inspect_a_fit(cli, pipeline):
    index = read_json(pipeline.fit / "fit.json", "fit")
    report = inspect(cli, pipeline, pipeline.fit, "fit", f"{index['fit_rows']} rows each")
    for key in "layers", "fit_rows", "tune_rows", "summaries":
        assert report[key] == index[key]


@pytest.mark.parametrize(
    "inner, kind, layers",
    [("", "cache", LAYERS), (TABLE, "table", LAYERS), (f"{TABLE}/layer_01", "table", [1])],
)
def test_inspect_a_cache_and_its_parts(cli, pipeline, inner, kind, layers):
    report = inspect(cli, pipeline, pipeline.cache / inner, kind, "a budget of 48.0 KiB")
    manifests = [pipeline.table.layers[layer].manifest for layer in layers]
    assert report["table"] == TABLE
    assert [entry["other"] for entry in report["layers"]] == [each["other"] for each in manifests]
    assert report["table_bytes"] == sum(
        each["payload_bytes"] + each["control_bytes"] for each in manifests
    )


def test_run_tells_of_a_cut_answer_and_of_hits_only_where_it_looks_up(cli, pipeline):
    def run(*flags):
        prompts = id_lines(pipeline.prompts[:9])
        done = cli("run", "--cache", pipeline.cache, "-f", "-", *flags, input=prompts)
        return "Hit rate" in done.stdout, "--max-new-tokens allows more" in done.stderr

    assert run() == (True, True)
    assert run("--exact", "--max-new-tokens", 2) == (False, False)
