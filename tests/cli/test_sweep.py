"""sweep: its figures are those of pack and verify, and its page and commands are safe."""

import csv
import json
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from cached_model import CachedModel
from engine_support import divergences, json_lines, save_chat_model, turns
from numpy_reader import Table
from tiny_models import make_llama
from tiny_pipeline import LAYERS, TAU

GRID = ["--tau", f"0.05,{TAU},0.05", "--budget", "48KiB, 20KiB", "--violation-target", 0.15]
HOSTILE = "-<script>it's $(touch x) & =1+1"


@pytest.fixture(scope="module")
def swept(cli, pipeline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    shutil.copytree(pipeline.fit, folder / HOSTILE)
    return folder, json.loads(
        cli("sweep", *GRID, "-o", "sweep", "--json", "--", HOSTILE, cwd=folder).stdout
    )


def test_a_setting_is_the_table_that_pack_makes(pipeline, swept):
    settings = swept[1]["settings"]
    grid = [(tau, budget * 1024) for budget in (20, 48) for tau in (TAU, 0.05)]
    assert [(each["tau"], each["budget"]) for each in settings[:4]] == grid
    setting = settings[2]
    plain, cached = CachedModel(pipeline.table, []), CachedModel(pipeline.table, LAYERS)
    kls, skipped_kls, errors, hits = [], [], [], 0
    for _, tokens, length in pipeline.passages(3):
        p, q = (model.read(tokens[:-1], length) for model in (plain, cached))
        kls += list(divergences(p.log_probabilities, q.log_probabilities)[length:])
        skipped_kls += list(divergences(p.log_probabilities, skipping(tokens[:-1], q))[length:])
        errors += [error for layer in q.errors.values() for error in layer if error >= 0]
        hits += q.counts["hits", "generated"]
    assert swept[1]["positions"] == len(kls)
    assert setting["kl"] == pytest.approx(np.mean(kls), rel=0.02)
    assert (
        setting["scored_hit_rate"]
        == setting["baselines"]["scored_hit_rate"]
        == pytest.approx(hits / len(kls) / 3, abs=0.01)
    )
    assert setting["baselines"]["skip_mlp"] == pytest.approx(np.mean(skipped_kls), rel=0.02)
    bins = np.clip(4 * (np.log10(errors) + 7), 0, 27).astype(int)
    assert abs(np.bincount(bins, minlength=28) - setting["error_histogram"]).sum() <= 6
    stored = sum(
        layer.manifest["payload_bytes"] + layer.manifest["control_bytes"]
        for layer in pipeline.table.layers.values()
    )
    assert stored <= setting["table_bytes"] <= 1.1 * stored
    for name in "region_mean", "global_affine":
        assert setting["kl"] < setting["baselines"][name] < setting["baselines"]["skip_mlp"]


@torch.no_grad()
def skipping(tokens, cached):
    """The logits with no MLP wherever the cached model's pass hit."""
    model = make_llama()
    for block, errors in zip(model.model.layers, cached.errors.values(), strict=True):
        missed = torch.from_numpy(np.isnan(errors))[:, None]
        block.mlp.register_forward_hook(lambda _, x, y, missed=missed: y * missed)
    return model(torch.tensor([tokens])).logits[0].numpy()


def test_the_files_agree(swept):
    folder, report = swept
    assert json.loads((folder / "sweep" / "sweep.json").read_text()) == report
    with open(folder / "sweep" / "sweep.csv") as file:
        rows = list(csv.DictReader(file))
    for number, (row, setting) in enumerate(zip(rows, report["settings"], strict=True)):
        assert row.pop("recommended") == str(int(number == report["recommendation"]["setting"]))
        assert row.pop("weights") == setting["weights"]
        assert {key: float(text) if text else None for key, text in row.items()} == pytest.approx(
            {key: float(setting[key]) if setting[key] is not None else None for key in row}
        )


def test_the_recommendation_is_within_the_target_and_its_commands_run(cli, swept):
    folder, report = swept
    settings = report["settings"]
    others = [(each["weights"], each["exact"], each["kl"] > 0) for each in settings[4:8]]
    assert others == [
        ("bf16", False, False),
        ("bf16", True, False),
        ("int8", False, True),
        ("int8", True, True),
    ]
    best = settings[report["recommendation"]["setting"]]
    fastest = max(each["decode_speedup"] for each in settings if each["kl"] <= 0.01)
    assert best["kl"] <= 0.01 and best["decode_speedup"] * 1.0301 >= fastest
    pack, run = report["recommendation"]["commands"].splitlines()
    assert shlex.split(pack)[2] == f"./{HOSTILE}"
    environment = cli.environment | {"PATH": f"{cli.path.parent}:{cli.environment['PATH']}"}
    script = f"{pack} && echo '{{\"input_ids\": [5]}}' | {run.split(' --question')[0]} -f -"
    subprocess.run(script, shell=True, cwd=folder, env=environment, check=True, capture_output=True)
    assert sorted(path.name for path in folder.iterdir()) == sorted(
        [HOSTILE, "recommended", "sweep"]
    )
    assert Table(folder / "recommended").config["layers"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_text_stays_text(cli, swept, tmp_path):
    save_chat_model(tmp_path / "<b>model")
    documents = json_lines({"text": f"{number} <script>alert(1)</script>"} for number in range(300))
    cli(
        "collect",
        "-m",
        tmp_path / "<b>model",
        "-f",
        "-",
        "--max-new-tokens",
        8,
        "-o",
        tmp_path / "capture",
        input=documents,
    )
    cli("fit", tmp_path / "capture", "--rank", 1, "--regions", 2, "-o", tmp_path / "fit")
    flags = ["--tau", 10, "--budget", "1MiB", "--max-kl", 0, "-o", tmp_path / "sweep"]
    report = cli.json("sweep", tmp_path / "fit", *flags)
    assert report["settings"][report["recommendation"]["setting"]]["kl"] == 0
    quoting, named = (
        Page(tmp_path / "sweep" / "report.html"),
        Page(swept[0] / "sweep" / "report.html"),
    )
    assert "<script>alert(1)</script>" in quoting.text and "<b>model" in quoting.text
    assert "<script>it" in named.text
    for page, folder in (quoting, tmp_path), (named, swept[0]):
        assert "svg" in page.tags and not page.tags & {"script", "link", "img", "iframe"}
        assert not page.attributes & {"src", "href"}
        assert not re.search(r"\b(nan|inf)\b", (folder / "sweep" / "report.html").read_text())


@pytest.mark.parametrize(
    "last",
    [[("assistant", "It is on its way. Thank you!")], pytest.param([], marks=pytest.mark.slow)],
)
def test_examples_of_logs_ask_the_last_question(cli, tmp_path, last):
    save_chat_model(tmp_path / "model")
    opening = [("system", "You can change it at any cash machine. " * 12), ("user", "Can I?")]
    earlier = [("assistant", "You can.")] * len(last)
    logs = json_lines(
        {"messages": turns(*opening, *earlier, ("user", f"Where is card {number}?"), *last)}
        for number in range(200)
    )
    flags = ["-m", "model", "-f", "-", "--answers", "keep", "--max-new-tokens", 0, "--layers", 1]
    cli("collect", *flags, "-o", "capture", input=logs, cwd=tmp_path)
    cli("fit", "capture", "--rank", 1, "--regions", 1, "-o", "fit", cwd=tmp_path)
    flags = ["--tau", 10, "--budget", "1MiB", "--violation-target", 1, "-o", "sweep"]
    cli("sweep", "fit", *flags, cwd=tmp_path)
    text = Page(tmp_path / "sweep" / "report.html").text
    assert re.search(r"\d\?\s+assistant\n", text)


def test_refusals(cli, pipeline, swept, tmp_path):
    sweep = ["sweep", pipeline.fit, "-o", tmp_path / "sweep"]
    for flag, values in (
        ("--tau", "0.1,,1"),
        ("--tau", "0"),
        ("--tau", "nan"),
        ("--budget", "8MiB;9MiB"),
    ):
        assert f"{flag} {values}: give" in cli.refusal(*sweep, flag, values)
    assert "cannot hold one predictor" in cli.refusal(*sweep, "--budget", "1KiB,1MiB")
    assert "--force" in cli.refusal("sweep", pipeline.fit, "-o", swept[0] / "sweep")
    assert "-o" in cli.refusal("sweep", pipeline.fit)
    assert list(tmp_path.iterdir()) == []
