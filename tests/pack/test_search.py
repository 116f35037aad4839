"""pack --max-kl and --total-budget."""

import json
import random
import re
import shutil

import numpy as np
import pytest
from cached_model import CachedModel
from engine_support import divergences, save_chat_model
from numpy_reader import Table
from tiny_models import make_llama, write_prompts
from tiny_pipeline import COLLECT_FLAGS, FIT_FLAGS, LAYERS, TABLE, hashes

MAX_KL = 0.001
FLAGS = ["--budget", "48KiB", "--violation-target", 0.15, "--max-kl", MAX_KL]


def measure(pipeline, table, split):
    """The mean KL and the hit rate at generated positions."""
    plain, cached = CachedModel(table, []), CachedModel(table, table.config["layers"])
    kls, hits = [], 0
    for _, tokens, length in pipeline.passages(split):
        p, q = (model.read(tokens[:-1], length) for model in (plain, cached))
        kls += list(divergences(p.log_probabilities, q.log_probabilities)[length:])
        hits += q.counts["hits", "generated"]
    return np.mean(kls), hits / len(kls) / len(LAYERS)


@pytest.fixture(scope="module")
def searched(cli, pipeline, tmp_path_factory):
    cache = tmp_path_factory.mktemp("searched") / "cache"
    return cache, cli.json("pack", pipeline.fit, *FLAGS, "-o", cache)


def test_it_spends_the_target_and_reports_what_transformers_measures(pipeline, searched):
    cache, report = searched
    table = Table(cache)
    search = table.config["search"]
    assert report["search"] == search and search["max_kl"] == MAX_KL
    tune_kl, _ = measure(pipeline, table, 1)
    assert 0.6 * MAX_KL <= tune_kl <= MAX_KL
    assert search["tune_kl"] == pytest.approx(tune_kl, rel=0.1)  # its budget leaves some out
    expected = measure(pipeline, table, 3)
    assert (search["test_kl"], search["test_hit_rate"]) == pytest.approx(expected, rel=0.03)
    prices = [
        table.layers[n].manifest["tau"] * search["sensitivities"][n] for n in table.config["layers"]
    ]
    # Calibration may then raise a τ to what its layer really keeps.
    assert sorted(prices)[1] <= 1.05 * min(prices) and max(prices) <= 2 * min(prices)


def test_a_generous_target_is_not_spent_on_the_last_hits(cli, pipeline, tmp_path):
    flags = ["--violation-target", 1, "--tau", 10, "--no-certificate"]
    rates = []
    for more in [], ["--max-kl", 1]:
        layers = cli.json("pack", pipeline.fit, *flags, *more, "--force", "-o", tmp_path / "c")[
            "layers"
        ]
        rates.append(np.mean([x["other"]["tune_hits"] / x["other"]["tune_rows"] for x in layers]))
    assert rates[0] - 0.015 > rates[1] > 0.85


def test_the_default_is_a_kl(cli, pipeline, tmp_path):
    report = cli.json("pack", pipeline.fit, "-o", tmp_path / "default")
    cli("pack", pipeline.fit, "--max-kl", 0.01, "-o", tmp_path / "named")
    assert report["search"]["max_kl"] == 0.01
    assert hashes(tmp_path / "default") == hashes(tmp_path / "named")


def test_the_default_gives_way_where_no_kl_can_be_measured(cli, pipeline, tmp_path):
    model = shutil.copytree(pipeline.model, tmp_path / "model")
    flags = [*pipeline.collect_flags, "-m", model, *FIT_FLAGS, "--json"]
    few = cli("build", *flags, "--limit", 100, "-o", tmp_path / "few")
    assert "in place of a KL of 0.01" in few.stderr and "too little data" in few.stderr
    cli.refusal(
        "build", *flags, "--limit", 100, "--max-kl", 0.01, "--resume", "-o", tmp_path / "few"
    )
    cli("build", *flags, "--keep", tmp_path / "kept", "-o", tmp_path / "all")
    shutil.rmtree(model)
    absent = cli("pack", tmp_path / "kept/fit", "--json", "-o", tmp_path / "absent")
    assert "in place of a KL of 0.01" in absent.stderr and "not on this machine" in absent.stderr
    for report in json.loads(few.stdout)["pack"], json.loads(absent.stdout):
        assert report["search"] is None and {layer["tau"] for layer in report["layers"]} == {0.001}


def test_a_table_that_skips_the_prompt_does_so_everywhere(cli, pipeline, searched, tmp_path):
    cache, report = searched
    assert report["cache_prompt"] is False
    documents = ["-f", write_prompts(tmp_path / "new.jsonl", pipeline.unseen_prompts(20))]
    for command in (
        ["run", *documents],
        ["verify", *documents],
        ["verify", "--replay", pipeline.capture],
    ):
        rates = cli.json(*command, "--cache", cache)["hit_rate"]
        assert rates["prompt"] == 0 < rates["generated"]


def test_it_finds_the_layer_that_matters(cli, pipeline, tmp_path):
    """An error is relative to the state, so it matters little where a later layer drowns that."""
    model = make_llama()
    model.model.layers[2].mlp.down_proj.weight.data *= 16
    model.model.layers[2].post_attention_layernorm.weight.data.fill_(1)
    model.save_pretrained(tmp_path / "model")
    flags = [*pipeline.collect_flags, "-m", tmp_path / "model", *FIT_FLAGS, "--max-kl", 0.01]
    flags += ["--violation-target", 1]  # or calibration would move each τ
    report = cli.json("build", *flags, "-o", tmp_path / "cache")["pack"]
    sensitivities = report["search"]["sensitivities"]
    assert len(set(sensitivities)) >= 2
    taus = [layer["tau"] for layer in report["layers"]]
    assert np.argmin(taus) == np.argmax(sensitivities)


def test_it_limits_the_harm_to_foreign_traffic(cli, tmp_path):
    save_chat_model(tmp_path / "model")
    draw = random.Random(0)
    home, foreign = tmp_path / "home.txt", tmp_path / "foreign.txt"
    words = ["Where", "is", "my", "card", "PIN"]
    home.write_text("".join(" ".join(draw.choices(words, k=6)) + "\n" for _ in range(700)))
    foreign.write_text("".join(f"What is {n} times {n * n}?\n" for n in range(30)))
    cli("collect", "-m", tmp_path / "model", "-f", home, *COLLECT_FLAGS, "-o", tmp_path / "capture")
    cli("fit", tmp_path / "capture", *FIT_FLAGS, "-o", tmp_path / "fit")

    def harm(limit):
        cache = tmp_path / f"cache_{limit}"
        pack = ["pack", tmp_path / "fit", "--max-kl", 0.02, "--violation-target", 0.15]
        search = cli.json(*pack, "--max-foreign-kl", limit, "-o", cache)["search"]
        assert search["test_hit_rate"] > 0
        return search["foreign_kl"], cli.json("verify", "--cache", cache, "-f", foreign)["kl"]

    loose, loose_on_others = harm(1)
    tight, tight_on_others = harm(loose / 4)
    assert 0 < tight <= loose / 4
    assert tight_on_others < loose_on_others / 2
    no_search = ["--tau", 1, "--max-foreign-kl", 1]
    assert "--max-kl too" in cli.refusal("pack", tmp_path / "fit", *no_search, "-o", "c")


def test_tau_caps_every_layer(cli, pipeline, tmp_path):
    report = cli.json("pack", pipeline.fit, "--max-kl", 1, "--tau", 0.03, "-o", tmp_path / "cache")
    assert [layer["tau"] for layer in report["layers"]] == pytest.approx([0.03] * len(LAYERS))
    assert report["cache_prompt"] is True


def test_threads_and_groups_change_no_byte(cli, pipeline, searched, tmp_path):
    command = ["build", *pipeline.collect_flags, *FIT_FLAGS, *FLAGS, "--threads", 2]
    done = cli(*command, "--scratch", "3MiB", "-o", tmp_path / "cache")
    assert "built in groups" in done.stderr
    assert hashes(tmp_path / "cache") == hashes(searched[0])
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_a_target_out_of_reach_enables_nothing_and_says_so(cli, pipeline, tmp_path):
    done = cli("pack", pipeline.fit, "--max-kl", 1e-9, "-o", tmp_path / "cache", status=1)
    assert "none is enabled" in done.stderr
    assert Table(tmp_path / "cache").config["layers"] == []
    nearest = re.search(r"nearest target is --max-kl (\S+)", done.stderr)[1]
    report = cli.json("pack", pipeline.fit, "--max-kl", nearest, "-o", tmp_path / "near")
    assert report["enabled_layers"]


def test_too_few_documents(cli, pipeline, tmp_path):
    flags = [*pipeline.collect_flags, "--limit", 100, "--max-kl", 0.01, "-o", tmp_path / "cache"]
    assert re.search(r"too little data.*have \d+.*need 200.*--limit", cli.refusal("build", *flags))
    assert not (tmp_path / "cache").exists()


def tune_hits(report):
    return sum(layer["other"]["tune_hits"] for layer in report["layers"])


def test_a_total_budget_is_kept_and_shared_unevenly(cli, pipeline, tmp_path):
    pack = [
        "pack",
        pipeline.fit,
        "--tau",
        0.02,
        "--violation-target",
        0.15,
        "-o",
        tmp_path / "cache",
    ]
    even = cli.json(*pack, "--budget", "30KiB")
    shared = cli.json(*pack, "--total-budget", "90KiB")
    assert shared["table"] == "cache_90kib_total"
    assert 0.85 * 90 * 1024 < shared["table_bytes"] <= 90 * 1024
    assert all(layer["bytes"] <= layer["budget"] for layer in shared["layers"])
    assert max(layer["bytes"] for layer in shared["layers"]) > 30 * 1024
    assert tune_hits(shared) >= 0.98 * tune_hits(even)
    capped = cli.json(*pack, "--total-budget", "90KiB", "--budget", "31KiB", "--table", TABLE)
    assert max(layer["bytes"] for layer in capped["layers"]) <= 31 * 1024
    assert cli.json("verify", "--cache", tmp_path / "cache")["ok"]
    assert re.search(r"--total-budget.*give \d+B", cli.refusal(*pack, "--total-budget", "9KiB"))
