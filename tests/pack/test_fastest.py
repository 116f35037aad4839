"""pack --fastest, and the commands that follow its plan."""

import copy
import json
import shutil

import numpy as np
import pytest
import torch
from engine_support import (
    divergences,
    greedy,
    json_lines,
    load_oracle,
    save_chat_model,
    their_logits,
)
from golden_files import GOLDEN, PROMPT, place_in_hub
from mock_hub import MockHub
from numpy_reader import sha256
from plan_reader import Plan
from serving import serving
from tiny_families import TinyQwen35, make_picture, make_text_model
from tiny_models import write_prompts
from tiny_pipeline import (
    NEW_TOKENS,
    PACK_FLAGS,
    TABLE,
    edited_json,
    flipped,
    hashes,
    narrow_prompts,
)

MAX_KL = 0.004
FLAGS = [*PACK_FLAGS, "--fastest", "--max-kl", MAX_KL]
ALONE = ["--layers", "none"]
SMALL = ["--regions", 4, "--rank", 4, "--tau", 0.02, "--fastest", "--no-certificate"]


@pytest.fixture(scope="module")
def packed(cli, pipeline, tmp_path_factory):
    cache = tmp_path_factory.mktemp("fastest") / "cache"
    return cache, cli.json("pack", pipeline.fit, *FLAGS, "-o", cache)


@pytest.fixture(scope="module")
def unseen(pipeline, tmp_path_factory):
    prompts = pipeline.unseen_prompts(40)
    return prompts, write_prompts(tmp_path_factory.mktemp("unseen") / "ids.jsonl", prompts)


@pytest.fixture
def ask(cli, packed, unseen):
    def run(command, *flags, cache=packed[0]):
        return cli.json(command, "--cache", cache, "-f", unseen[1], *flags)

    return run


def with_weights(model, weights_of):
    """`weights_of` is given a name in the plan and the original's matrix."""
    model = copy.deepcopy(model)
    groups = {"head": [model.lm_head]}
    for number, layer in enumerate(model.model.layers):
        attention = layer.self_attn
        groups[f"layer_{number:02}.self_attn.qkv_proj"] = [
            getattr(attention, f"{part}_proj") for part in "qkv"
        ]
        for name in "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj":
            groups[f"layer_{number:02}.{name}"] = [layer.get_submodule(name)]
    for name, parts in groups.items():
        stacked = torch.cat([part.weight.data for part in parts])
        weights = torch.as_tensor(weights_of(name, stacked), dtype=torch.float32)
        for part, rows in zip(parts, weights.split([p.out_features for p in parts]), strict=True):
            part.weight.data = rows
    return model


def mean_kl(original, variant, prompts):
    kls = []
    for prompt in prompts:
        tokens = (prompt + greedy(original, prompt, NEW_TOKENS))[:-1]
        logits = [their_logits(model, [tokens]) for model in (original, variant)]
        kls += list(divergences(*logits)[len(prompt) :])
    return np.mean(kls)


def test_stored_weights_mean_what_the_format_says_and_beat_rounding(pipeline, packed, unseen, ask):
    def rounded(_, weights):
        steps = weights.abs().amax(1, keepdim=True) / 7.5
        return (weights / steps).round().clamp(-8, 7) * steps

    original, plan = load_oracle(pipeline.model), Plan(packed[0])
    kls = {}
    for bits in 4, 5, 6:
        stored = with_weights(original, lambda name, _, bits=bits: plan.weights(name, bits))
        kls[bits] = mean_kl(original, stored, unseen[0])
        report = ask("verify", "--weights", f"int{bits}", "--head", "full", *ALONE)
        assert report["kl"] == pytest.approx(kls[bits], rel=0.25)  # ours also rounds the inputs
    assert kls[4] > 2.5 * kls[5] > 2.5**2 * kls[6]
    assert kls[4] < 0.7 * mean_kl(original, with_weights(original, rounded), unseen[0])


def test_the_plan_spends_its_kl_and_keeps_it_on_new_documents(cli, packed, ask):
    cache, report = packed
    plan, stored = report["plan"], Plan(cache)
    assert plan == {key: stored.content[key] for key in plan}
    assert plan == cli.json("inspect", cache)["tables"][0]["plan"]
    shares = plan["tune_kl"] / MAX_KL, plan["foreign_kl"] / plan["max_foreign_kl"]
    assert plan["max_kl"] == MAX_KL and 0.6 < max(shares) <= 1
    assert len({matrix["bits"] for matrix in stored.matrices.values()}) > 1
    sizes = {name: each["inputs"] * each["outputs"] for name, each in stored.matrices.items()}
    bits = [stored.matrices[name]["bits"] for name in sizes]
    assert plan["bits_per_weight"] == pytest.approx(np.average(bits, weights=[*sizes.values()]))
    assert all(part["tokens_per_s"] > 0 for part in plan["parts"].values() if part["used"])
    verified = ask("verify")
    assert verified["kl"] == pytest.approx(plan["test_kl"], rel=0.6)
    assert verified["kl"] < 1.2 * MAX_KL
    assert verified["plan"]["predictors"] == plan["parts"]["predictors"]["used"]


def test_flags_override_parts_of_the_plan(ask):
    keys = ["weights", "head", "kv_cache", "predictors"]
    for flags, expected in [
        (ALONE, ["mixed", "shortlist", "f16", False]),
        (["--layers", "0-2", "--kv-cache", "f32"], ["mixed", "shortlist", "f32", True]),
        ([*ALONE, "--weights", "int5", "--head", "full"], ["int5", "full", "f16", False]),
        ([*ALONE, "--weights", "int8"], ["int8", "full", "f32", False]),
        (["--exact"], ["bf16", "shortlist", "f32", False]),
    ]:
        report = ask("run", "--limit", 5, *flags)
        assert [report["plan"][key] for key in keys] == expected
        assert (report["hit_rate"]["combined"] > 0) == expected[-1]
    assert ask("verify", "--weights", "bf16", *ALONE)["kl"] == 0
    assert 0 < ask("verify", "--weights", "bf16", "--kv-cache", "f16", *ALONE)["kl"] < 1e-5
    full, shortlist = (
        ask("verify", "--weights", "int4", "--head", head, *ALONE)["kl"]
        for head in ("full", "shortlist")
    )
    assert shortlist < full


@pytest.mark.parametrize("sampling", [[], ["--temperature", 0.3, "--repetition-penalty", 1.2]])
def test_drafts_never_change_a_token(cli, pipeline, unseen, ask, sampling):
    flags = ["--limit", 6, "--max-new-tokens", 40, *sampling]
    original = cli.json("run", "-m", pipeline.model, "-f", unseen[1], *flags)["results"]
    exact = ask("run", *flags, "--exact", "--draft-from", "plan")
    drafts = exact["drafts"]["sources"]["plan"]
    assert exact["results"] == original and drafts["drafted"] > drafts["accepted"] > 60
    plain, drafted = (
        ask("run", *flags, "--layers", "0-2", "--draft-from", source) for source in ("none", "all")
    )
    assert plain["results"] == drafted["results"] != original
    assert "drafts" not in plain and drafted["drafts"]["accepted"] > 0


def test_bench_compares_the_plan_with_the_original(ask):
    report = ask("bench", "--limit", 4, "--exact", "--draft-from", "plan")
    assert report["weights"] == "bf16" and report["plan"] == report["cached"]["plan"]
    assert report["plan"]["weights"] == "mixed" and report["exact"]["same_answer_rate"] == 1
    assert report["exact"]["decode"]["seconds_per_token"]["drafts"] > 0


def test_a_device_follows_the_whole_plan(cli, gpu, packed, unseen):
    flags = ["--cache", packed[0], "-f", unseen[1], "--limit", 3]
    cuda = [*flags, "--device", "cuda"]
    for more in [], ["--weights", "int4", "--kv-cache", "f16", "--layers", "0-2"]:
        ours, theirs = gpu.json("run", *cuda, *more), cli.json("run", *flags, *more)
        assert ours["plan"] == theirs["plan"] and ours["plan"]["head"] == "shortlist"
        assert ours["results"] == theirs["results"]
    kl = cli.json("verify", *flags, *ALONE)["kl"]
    assert gpu.json("verify", *cuda, *ALONE)["kl"] == pytest.approx(kl, rel=0.3)


def test_a_plan_drafts_on_a_device(gpu, pipeline, packed, unseen):
    flags = ["-f", unseen[1], "--limit", 1, "--max-new-tokens", 40, "--device", "cuda"]
    exact = gpu.json("run", "--cache", packed[0], *flags, "--exact", "--draft-from", "plan")
    assert exact["results"] == gpu.json("run", "-m", pipeline.model, *flags)["results"]
    assert exact["drafts"]["sources"]["plan"]["accepted"] > 10


def test_what_cannot_be_done_is_refused(cli, pipeline, packed, unseen, tmp_path):
    plain = ["run", "--cache", pipeline.cache, "-f", unseen[1]]
    assert "--fastest" in cli.refusal(*plain, "--weights", "int4")
    assert "--fastest" in cli.refusal(*plain, "--exact", "--draft-from", "plan")
    planned = ["run", "--cache", packed[0], "-f", unseen[1]]
    assert "--exact" in cli.refusal(*planned, "--draft-from", "plan")
    assert "other weights" in cli.refusal(*planned, "-m", pipeline.other_model)


def test_damage_is_found_before_it_is_used(cli, packed, unseen, tmp_path):
    cache = shutil.copytree(packed[0], tmp_path / "cache")
    run = ["run", "--cache", cache, "-f", unseen[1], "--weights", "int5"]
    plan = Plan(cache)
    path = plan.file("layer_01.mlp.up_proj", 5)
    path.write_bytes(flipped(path.read_bytes(), -9))
    assert str(path) in cli.refusal(*run)
    assert path.name in cli.refusal("verify", "--cache", cache, status=1)
    with edited_json(plan.path) as content:
        content["matrices"][0]["name"] = "../outside"
    assert "is not the plan" in cli.refusal(*run)
    with edited_json(cache / f"configs/{TABLE}.json") as config:
        config["plan_sha256"] = sha256(plan.path.read_bytes())
    assert '"name"' in cli.refusal(*run)


def test_packing_again_keeps_or_removes_the_plan(cli, pipeline, packed, tmp_path):
    cache = shutil.copytree(packed[0], tmp_path / "cache")
    assert (
        cli.json("pack", pipeline.fit, *FLAGS, "--resume", "-o", cache)["plan"] == packed[1]["plan"]
    )
    assert hashes(cache) == hashes(packed[0])
    pipeline.pack(cache, "--force")
    assert hashes(cache) == hashes(pipeline.cache)


def test_the_forecast_covers_the_weights(cli, pipeline, packed, tmp_path):
    plain, fastest = (
        cli.json("pack", pipeline.fit, *flags, "--dry-run", "-o", tmp_path / "c")["disk_bytes"]
        for flags in (FLAGS[:-3], FLAGS)
    )
    assert fastest - plain >= sum(path.stat().st_size for path in packed[0].glob("*/weights/*"))


def test_download_brings_the_plan(cli, packed, ask, tmp_path):
    hub = MockHub()
    try:
        hub.publish(
            "team/set", {name: (packed[0] / name).read_bytes() for name in hashes(packed[0])}
        )
        environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "MLP_CACHE_REPO": "team/set"}
        environment |= {"HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "", "no_proxy": "127.0.0.1"}
        cli("download", "--output", tmp_path / "out", env=environment)
    finally:
        hub.close()
    assert hashes(tmp_path / "out") == hashes(packed[0])


@pytest.mark.parametrize(
    "family", ["GPT-2", "Qwen3.5", pytest.param("Qwen2", marks=pytest.mark.slow)]
)
def test_other_families_get_a_plan(cli, family, tmp_path):
    model, cache = tmp_path / "model", tmp_path / "cache"
    make_text_model(family).save_pretrained(model)
    seen, new = (write_prompts(tmp_path / f"{n}.jsonl", narrow_prompts(80, n)) for n in (0, 1))
    cli("build", "-m", model, "-f", seen, "--max-new-tokens", 8, *SMALL, "-o", cache)
    flags = ["--cache", cache, "-f", new, "--limit", 12]
    coarse, fine = (
        cli.json("verify", *flags, *ALONE, "--weights", name)["kl"] for name in ("int4", "int6")
    )
    assert 0 < fine < coarse / 5
    flags += ["--max-new-tokens", 30]
    exact = cli.json("run", *flags, "--exact", "--draft-from", "plan")
    plain = cli.json("run", *flags, *ALONE, "--weights", "bf16", "--head", "full")
    assert exact["results"] == plain["results"] and exact["drafts"]["accepted"] > 100


def test_serve_and_eval_follow_the_plan(cli, tmp_path):
    model, cache, task = tmp_path / "model", tmp_path / "cache", tmp_path / "task.jsonl"
    save_chat_model(model)
    seen = write_prompts(tmp_path / "seen.jsonl", narrow_prompts(80, 0))
    cli("build", "-m", model, "-f", seen, "--max-new-tokens", 8, *SMALL, "-o", cache)
    flags = ["--cache", cache, "--max-new-tokens", 40, "--temperature", 1, "--seed", 1]
    answers = []
    for more in [], ["--exact", "--draft-from", "plan"]:
        ran = cli.json("run", *flags, *more, "--question", "Where is my card?")
        with serving(cli, *flags, *more) as server:
            answers.append(server.text("Where is my card?"))
            assert (server.metric("accepted_tokens_total", "plan") > 0) == bool(more)
        assert answers[-1] == ran["results"][0]["text"] and server.report["plan"] == ran["plan"]
    assert answers[0] != answers[1]
    task.write_text(json_lines([{"context": "my card", "choices": [" is", " my"], "answer": 0}]))
    report = cli.json("eval", "--cache", cache, "--task", task)
    assert report["plan"]["weights"] == "mixed" and report["mean"]["acc"]["cached"] is not None


@pytest.mark.slow
def test_documents_with_images_calibrate_too(cli, tmp_path):
    seer = TinyQwen35(tmp_path / "model")
    for seed in range(60):
        make_picture(24, 24, seed).save(tmp_path / f"{seed}.png")
    flags = ["-f", tmp_path, "--question", "card", *TinyQwen35.flags, "--max-new-tokens", 4]
    cache = tmp_path / "out/cache"
    plan = cli.json("build", "-m", seer.folder, *flags, *SMALL, "-o", cache)["pack"]["plan"]
    assert plan["tune_kl"] <= 0.01 and plan["bits_per_weight"] < 16
    assert cli.json("run", "--cache", cache, *flags, "--limit", 2)["plan"]["weights"] == "mixed"


@pytest.mark.parametrize(
    "stored", sorted((GOLDEN.parent / "golden_plans").iterdir()), ids=lambda path: path.name
)
def test_a_released_plan_gives_what_it_gave(cli, stored, tmp_path):
    """`pack --fastest` made each from the first golden fit, with golden_files.RECIPE."""
    expected = json.loads((stored / "expected.json").read_text())
    assert hashes(stored / "cache") == expected["files"]
    options = {
        "env": place_in_hub(GOLDEN / "1/model", tmp_path),
        "input": json.dumps({"input_ids": PROMPT}),
    }
    for weights, kl in expected["kl"].items():
        flags = [
            "-f",
            "-",
            "--max-new-tokens",
            30,
            *ALONE,
            *["--weights", weights] * (weights != "mixed"),
        ]
        report = cli.json("verify", "--cache", stored / "cache", *flags, **options)
        assert report["kl"] == pytest.approx(kl, rel=0.1)
