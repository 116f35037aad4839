"""bench: what it counts and how its figures relate. No test asserts a speed."""

import pytest
from engine_support import id_lines

PHASES = ["prefill", "decode"]


@pytest.fixture
def both(cli, pipeline):
    """Runs a command on seven prompts."""
    documents = id_lines(pipeline.prompts[:7])
    return lambda command, *flags: cli.json(
        command, "--cache", pipeline.cache, "-f", "-", *flags, input=documents
    )


def tokens_of(report):
    return {
        "prefill": sum(len(result["prompt_ids"]) for result in report["results"]),
        "decode": sum(len(result["ids"]) - 1 for result in report["results"]),
    }


@pytest.mark.parametrize("weights", ["bf16", "int8"])
def test_it_does_what_run_does(both, weights):
    flags = ["--weights", weights]
    report = both("bench", "--exact", *flags)
    original, cached = both("run", "--layers", "none", *flags), both("run", *flags)
    assert (report["documents"], report["rounds"], report["weights"]) == (7, 5, weights)
    for name, run in {"original": original, "cached": cached, "exact": original}.items():
        assert {phase: report[name][phase]["tokens"] for phase in PHASES} == tokens_of(run)
        pairs = zip(run["results"], original["results"], strict=True)
        same = [one == other for one, other in pairs]
        assert report[name]["same_answer_rate"] == pytest.approx(sum(same) / len(same))
    assert report["cached"]["hit_rate"] == cached["hit_rate"]
    assert cached["hit_rate"]["generated"] > 0.05


@pytest.mark.parametrize("phase", PHASES)
def test_its_figures_agree(both, phase):
    report = both("bench", "--rounds", 3)
    baseline = report["original"][phase]["tokens_per_s"]["overall"]
    for name in "original", "cached":
        figures = report[name][phase]
        speed, parts = figures["tokens_per_s"], figures["seconds_per_token"]
        assert speed["lowest"] <= speed["overall"] <= speed["highest"]
        assert figures["speedup"]["overall"] == pytest.approx(speed["overall"] / baseline)
        assert sum(parts.values()) == pytest.approx(1 / speed["overall"])
        idle = {"router", "predictor", "drafts"} if name == "original" else {"drafts"}
        assert {part for part, seconds in parts.items() if seconds <= 0} == idle


def bytes_per_token(figures):
    return figures["decode"]["bytes_per_s"] / figures["decode"]["tokens_per_s"]["overall"]


def test_a_batch_shares_the_weights_that_it_reads(both):
    single, batch = both("bench", "--rounds", 1), both("bench", "--batch", 4)
    assert (batch["batch"], batch["rounds"]) == (4, 2)
    assert batch["cached"]["same_answer_rate"] == single["cached"]["same_answer_rate"]
    assert bytes_per_token(batch["original"]) < 0.6 * bytes_per_token(single["original"])


@pytest.mark.parametrize("source, unused", [("table", "text"), ("text", "table")])
def test_one_source_of_drafts(both, source, unused):
    exact = both("bench", "--exact", "--draft-from", source, "--batch", 2)["exact"]
    assert exact["same_answer_rate"] == 1
    assert exact["drafts"]["sources"][unused]["drafted"] == 0


def test_with_no_cache_and_nothing_to_decode(cli, pipeline):
    arguments = ["bench", "-m", pipeline.model, "-f", "-", "--max-new-tokens", 1]
    report = cli.json(*arguments, input=id_lines([[5, 6]]))
    assert "cached" not in report
    assert report["original"]["decode"]["tokens_per_s"]["overall"] is None
    text = cli(*arguments, input=id_lines([[5, 6]])).stdout
    assert "not measured" in text and "nan" not in text


def test_refusals(cli, pipeline):
    assert "-f FILE" in cli.refusal("bench", "--cache", pipeline.cache)
    assert "--cache" in cli.refusal("bench", "-f", "-", "--layers", 1)
