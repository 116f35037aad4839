"""run --audit."""

import json

import pytest
from engine_support import id_lines
from numpy_reader import sha256
from tiny_models import random_prompts
from tiny_pipeline import TABLE, edited_json, write_checksums


def run(cli, cache, prompts, *flags):
    done = cli("run", "--cache", cache, "-f", "-", "--json", *flags, input=id_lines(prompts))
    return json.loads(done.stdout), done.stderr


def test_it_rechecks_its_share_and_changes_no_token(cli, pipeline):
    prompts = pipeline.unseen_prompts(100)
    plain, _ = run(cli, pipeline.cache, prompts)
    whole, warnings = run(cli, pipeline.cache, prompts, "--audit", 1)
    part, _ = run(cli, pipeline.cache, prompts, "--audit", 0.25, "--threads", 2)
    assert plain["results"] == whole["results"] == part["results"] and "audit" not in plain
    calls = 3 * sum(len(each["prompt_ids"]) + len(each["ids"]) - 1 for each in plain["results"])
    assert whole["audit"]["audited"] == round(plain["hit_rate"]["combined"] * calls)
    assert part["audit"]["audited"] == pytest.approx(whole["audit"]["audited"] / 4, rel=0.2)
    assert 0 < whole["audit"]["violation_rate"] < 0.3
    assert whole["audit"]["drifted"] is False and "drifted" not in warnings


def test_prompts_alone_give_verifys_violations(cli, pipeline):
    prompts, flags = pipeline.unseen_prompts(50), ["--max-new-tokens", 1]
    report, _ = run(cli, pipeline.cache, prompts, "--audit", 1, *flags)
    verified = cli.json(
        "verify", "--cache", pipeline.cache, "-f", "-", *flags, input=id_lines(prompts)
    )
    assert report["audit"]["violation_rate"] == verified["violation_rate"] > 0


def test_foreign_traffic_is_reported_once(cli, pipeline):
    report, warnings = run(cli, pipeline.cache, random_prompts(150, seed=5), "--audit", 0.1)
    assert report["audit"]["drifted"] is True and warnings.count("of the calls hit") == 1


def test_earlier_traffic_hides_no_drift(cli, pipeline):
    prompts = pipeline.unseen_prompts(600) + random_prompts(200, seed=5)
    report, warnings = run(cli, pipeline.cache, prompts, "--audit", 0.05)
    usual, _ = run(cli, pipeline.cache, prompts[:600], "--audit", 0.05)
    assert report["hit_rate"]["generated"] > 0.7 * usual["hit_rate"]["generated"]
    assert not usual["audit"]["drifted"] and "of the calls hit" in warnings


def test_too_many_violations_are_reported(cli, pipeline, cache):
    """The table claims a tenth of the τ that its gates were fitted for."""
    with edited_json(cache / "configs" / f"{TABLE}.json") as config:
        for entry in config["manifests"]:
            path = cache / TABLE / f"layer_{entry['layer']:02}" / "manifest.json"
            with edited_json(path) as manifest:
                manifest["tau"] /= 10
            entry["sha256"] = sha256(path.read_bytes())
    write_checksums(cache)
    report, warnings = run(cli, cache, pipeline.unseen_prompts(40), "--audit", 0.5)
    assert report["audit"]["drifted"] is True and warnings.count("audited hits") == 1


def test_it_needs_predictors(cli, pipeline):
    for flags in ["-m", pipeline.model], ["--cache", pipeline.cache, "--exact"]:
        assert "--audit" in cli.refusal("run", "-f", "-", "--audit", 0.1, *flags)
