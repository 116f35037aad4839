"""Partial hits, INT4 directions and `work_saved`, against the NumPy reader inside Transformers."""

from collections import Counter

import numpy as np
import pytest
from cached_model import CachedModel
from numpy_reader import Table
from tiny_models import write_prompts
from tiny_pipeline import BUDGET, LAYERS, ROUNDING, edited_json

GROUPS = ["combined", "prompt", "generated"]


@pytest.fixture(scope="module")
def folder(cli, pipeline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("partial")
    pipeline.pack(folder / "cache", "--partial", "on")
    write_prompts(folder / "new.jsonl", pipeline.unseen_prompts(40))
    return folder


def test_the_anchors_keep_the_budget_and_a_tau_alone_gives_none(pipeline, folder):
    for layer, reader in Table(folder / "cache").layers.items():
        assert reader.manifest["partial_price"] > 0
        assert reader.manifest["payload_bytes"] + reader.manifest["control_bytes"] <= BUDGET
        assert pipeline.table.layers[layer].manifest["partial_price"] == 0


def test_directions_are_int4_beyond_what_the_budget_affords(pipeline, tmp_path):
    pipeline.pack(tmp_path / "cache", "--budget", "1MiB")
    for layer, wide in Table(tmp_path / "cache").layers.items():
        narrow = pipeline.table.layers[layer]
        assert (wide.wide_rank, narrow.wide_rank) == (44, BUDGET // (2 * 44 * 24) // 4 * 4)
        region = int(np.minimum(narrow.ranks, wide.ranks).argmax())
        rank = min(narrow.ranks[region], wide.ranks[region])
        for name in "uv":
            ours, theirs = (each.predictors[region][name][:rank] for each in (narrow, wide))
            errors = ((ours - theirs) ** 2).sum(1) / (theirs**2).sum(1)
            assert not errors[:20].any() and 0 < errors[20:].min() <= errors.max() < 0.03


def test_verify_matches_transformers(cli, pipeline, folder, tmp_path):
    table = Table(folder / "cache")
    model, plain = CachedModel(table, LAYERS), CachedModel(table, [])
    prompts, counts, divergences, familiarities = [], Counter(), [], []
    for prompt in pipeline.unseen_prompts(40):
        ids, ours = plain.answer(prompt)
        cached = model.read(prompt + ids[:-1], len(prompt))
        if min(ours.margin, cached.margin) > ROUNDING:
            prompts.append(prompt)
            counts.update(cached.counts)
            counts.update(cached.work)
            familiarities += list(model.familiarity[len(prompt) :])
            p, q = (each.log_probabilities[len(prompt) :] for each in (ours, cached))
            divergences += list((np.exp(p) * (p - q)).sum(1))
    assert len(prompts) >= 12 and min(familiarities) < 0.6 < np.median(familiarities)

    path = write_prompts(tmp_path / "new.jsonl", prompts)
    report = cli.json("verify", "--cache", folder / "cache", "-f", path)
    for key, count in (
        ("hit_rate", "hits"),
        ("partial_hit_rate", "partial"),
        ("work_saved", "saved"),
    ):
        expected = {group: counts[count, group] / counts["calls", group] for group in GROUPS}
        assert {group: report[key][group] for group in GROUPS} == pytest.approx(expected, abs=1e-3)
    assert report["kl"] == pytest.approx(np.mean(divergences), rel=0.01)
    assert (
        report["partial_hit_rate"]["generated"] > 0.2 and report["partial_hit_rate"]["prompt"] == 0
    )


@pytest.mark.parametrize("weights", ["bf16", "int8"])
def test_only_a_lone_row_saves_work_and_a_block_gives_the_same_answers(cli, folder, weights):
    flags = ["run", "--cache", folder / "cache", "-f", folder / "new.jsonl", "--weights", weights]
    flags += ["--max-new-tokens", 25, "--temperature", 1]
    alone = cli.json(*flags)
    assert cli.json(*flags, "--threads", 3)["results"] == alone["results"]
    drafted = cli.json(*flags, "--draft-from", "all")
    assert drafted["results"] == alone["results"] != cli.json(*flags, "--layers", "none")["results"]

    flags = [
        "bench",
        "--cache",
        folder / "cache",
        "-f",
        folder / "new.jsonl",
        "--lookups",
        "always",
    ]
    one, many = (cli.json(*flags, "--weights", weights, "--batch", n)["cached"] for n in (1, 20))
    assert one["partial_hit_rate"]["generated"] == many["partial_hit_rate"]["generated"] > 0
    assert one["work_saved"]["generated"] > many["work_saved"]["generated"] + 0.05


def test_biases_and_a_plain_activation_are_followed(cli, pipeline, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=40, n_embd=40, n_layer=2, n_head=2, n_positions=32)
    )
    for name, values in model.named_parameters():
        if "mlp" in name:
            values.data.normal_(0, 0.5 if "bias" in name else 0.1)
    model.save_pretrained(tmp_path / "model")
    flags = ["-m", tmp_path / "model", "-f", pipeline.documents, "--raw", "--limit", 200]
    flags += ["--regions", 4, "--rank", 1, "--tau", 3e-3, "--partial", "on"]
    cli("build", *flags, "-o", tmp_path / "cache")
    path = write_prompts(tmp_path / "new.jsonl", pipeline.unseen_prompts(30))
    report = cli.json("verify", "--cache", tmp_path / "cache", "-f", path)
    assert report["partial_hit_rate"]["combined"] > 0.15 and 0 < report["kl"] < 1e-5
    # Raw text may have attention sinks at its first four positions.
    for length in 4, 5:
        write_prompts(path, [prompt[:length] for prompt in pipeline.unseen_prompts(30)])
        report = cli.json("verify", "--cache", tmp_path / "cache", "-f", path)
        used = report["hit_rate"]["combined"] + report["partial_hit_rate"]["combined"]
        assert (used > 0) == (length == 5)


def test_replay_counts_the_work_of_hits_if_the_capture_has_the_mlps_size(cli, pipeline, tmp_path):
    flags = ["verify", "--cache", pipeline.cache, "--replay"]
    report = cli.json(*flags, pipeline.capture)
    assert -1 < report["work_saved"]["combined"] < report["hit_rate"]["combined"]
    for path in pipeline.capture.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    with edited_json(tmp_path / "capture.json") as content:
        assert content["model"].pop("mlp_weights") == 3 * 44 * 75
    older = cli.json(*flags, tmp_path)
    assert older["hit_rate"] == report["hit_rate"] and older["work_saved"]["combined"] is None


def test_partial_hits_are_another_job_and_no_part_of_a_plan(pipeline, folder):
    assert "--force" in pipeline.pack(folder / "cache", "--resume", status=2).stderr
    flags = ["--partial", "on", "--fastest"]
    assert "--partial on" in pipeline.pack(folder / "other", *flags, status=2).stderr
