"""build is the four stages in one go."""

import json
import re
from pathlib import Path

import pytest
from numpy_reader import Table
from tiny_models import make_llama, random_prompts, write_prompts
from tiny_pipeline import FIT_FLAGS, PACK_FLAGS, TABLE, TAU, hashes, narrow_prompts


@pytest.fixture
def command(pipeline):
    return ["build", *pipeline.collect_flags, *FIT_FLAGS, *PACK_FLAGS]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_outputs_of_one_name_work_apart(cli, command, tmp_path):
    for side in "ab":
        failing = ["--min-hit-rate", 1, "--scratch-dir", tmp_path / "scratch"]
        cli(*command, *failing, "-o", tmp_path / side / "cache", status=1)
    assert len(names(tmp_path / "scratch")) == 2
    assert "current folder" in cli.refusal(*command, "-o", ".", cwd=tmp_path / "a")


def test_build_equals_the_stages_and_cleans_up(cli, pipeline, command, tmp_path):
    report = cli.json(*command, "-o", "cache/", cwd=tmp_path)
    assert hashes(tmp_path / "cache") == hashes(pipeline.cache)
    assert names(tmp_path) == ["cache"]
    assert report["ok"] is True
    assert report["verify"] == cli.json(
        "verify", "--cache", pipeline.cache, "--replay", pipeline.capture
    )


def test_keep_leaves_the_capture_and_the_fit(cli, pipeline, command, tmp_path):
    kept = tmp_path / "kept"
    assert "Hit rate" in cli(*command, "-o", tmp_path / "cache", "--keep", kept).stdout
    assert hashes(kept / "capture") == hashes(pipeline.capture)
    assert hashes(kept / "fit") == hashes(pipeline.fit)
    assert "--force" in cli.refusal(*command, "-o", tmp_path / "second", "--keep", kept)
    assert (names(tmp_path), names(kept)) == (["cache", "kept"], ["capture", "fit"])


def test_regions_suit_the_first_budget_and_serve_later_ones(cli, pipeline, tmp_path):
    def regions(cache, *budget):
        flags = [*pipeline.collect_flags, "--layers", "1-2", "--tau", 0.02, "--no-certificate"]
        report = cli.json("build", *flags, *budget, "-o", tmp_path / cache)
        return report["fit"]["summaries"][0]["regions"]

    few = regions("small", "--budget", "48KiB")
    assert few < regions("large", "--budget", "1MiB") / 3
    assert regions("small", "--budget", "1MiB") == few
    assert regions("shared", "--total-budget", "96KiB") == few
    fit = cli.json("fit", pipeline.capture, "--budget", "48KiB", "-o", tmp_path / "fit")
    assert fit["summaries"][1]["regions"] == few


def test_a_table_from_other_data_is_refused_before_collecting(cli, pipeline, command, cache):
    second = [*command, "--table", "second", "-o", cache, "--keep", cache.parent / "kept"]
    for other, cause in (
        (["--limit", 600], "other documents"),
        (["--limit", 600, "--dry-run"], "other documents"),
        (["--max-new-tokens", 5], "flags"),
        (["-m", pipeline.other_model, "--dry-run"], "another model"),
    ):
        refusal = cli.refusal(*second, *other)
        assert f"its table {TABLE} was built from" in refusal and cause in refusal
    assert hashes(cache) == hashes(pipeline.cache)
    assert not list(cache.parent.glob("kept/*"))
    cli(*second, "--layers", 1)


def test_resuming_tells_fits_apart_by_the_rank_that_their_budgets_imply(cli, tmp_path):
    make_llama(hidden_size=144, num_hidden_layers=2).save_pretrained(tmp_path / "model")
    documents = write_prompts(tmp_path / "documents.jsonl", random_prompts(100))
    flags = ["-m", "model", "-f", documents, "--max-new-tokens", 0]
    cli("collect", *flags, "-o", "capture", cwd=tmp_path)
    for layer in 0, 1:
        for name, budget in (f"low{layer}", "8KiB"), (f"high{layer}", "1MiB"):
            flags = ["--regions", 2, "--layers", layer, "--budget", budget]
            cli("fit", "capture", *flags, "-o", name, cwd=tmp_path)
    assert hashes(tmp_path / "low0/routers") == hashes(tmp_path / "high0/routers")
    pack = ["pack", "--tau", 1, "--no-certificate", "--resume", "-o", "cache"]
    cli(*pack, "low0", "low1", cwd=tmp_path)
    assert "finished already" in cli(*pack, "low0", "low1", cwd=tmp_path).stderr
    for fits in ["high0", "high1"], ["low0", "high1"]:
        assert "other input" in cli.refusal(*pack, *fits, cwd=tmp_path)


def test_a_failed_gate_leaves_the_work_for_the_next_build(cli, pipeline, command, tmp_path):
    small = [*command, "--limit", 100, "--layers", 2, "-o", tmp_path / "cache"]
    failure = cli.refusal(*small, "--min-hit-rate", 0.5, status=1)
    assert "--min-hit-rate" in failure and "cache.work" in failure
    assert names(tmp_path / "cache.work") == ["capture", "fit"]
    cli(*small, "--force")
    assert names(tmp_path) == ["cache"]


@pytest.mark.parametrize(
    "flags, phrase",
    [
        (["-o", "cache"], "--force"),
        (["-o", "."], "folder"),
        (["-o", "cache/SHA256SUMS"], "is a file"),
        (["-o", "new", "--table", "a/b"], "--table"),
        (["-o", "new", "--keep", "new/work"], "--keep"),
        (["-o", "work/capture", "--keep", "work"], "--keep"),
        (["-o", "work/fit", "--keep", "work"], "--keep"),
        (["-o", "work/capture/inner", "--keep", "work"], "--keep"),
        (["-o", "new", "--keep", "cache/SHA256SUMS"], "SHA256SUMS"),
        (["-o", "new", "-f", "absent.csv"], "absent.csv"),
        ([], "-o"),
    ],
)
def test_build_refuses_before_it_loads_the_model(cli, pipeline, command, cache, flags, phrase):
    assert phrase in cli.refusal(*command, "-m", "./no-model", *flags, cwd=cache.parent)
    assert hashes(cache) == hashes(pipeline.cache)
    assert names(cache.parent) == ["cache"]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_too_little_data_says_how_much_is_needed(cli, pipeline, tmp_path, count):
    path = write_prompts(tmp_path / "few.jsonl", pipeline.prompts[:count])
    flags = ["-m", pipeline.model, "-f", path, "--max-new-tokens", 2]
    refusal = cli.refusal("build", *flags, "-o", tmp_path / "cache")
    have, need = re.search(r"too little data: have (\d+).*?, need (\d+).* -f\b", refusal).groups()
    assert int(have) < int(need)
    assert not (tmp_path / "cache").exists()


def test_the_papers_preset_fits_a_model_of_its_depth(cli, tmp_path):
    make_llama(num_hidden_layers=32).save_pretrained(tmp_path / "model")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(150, seed=0))
    preset = json.loads((Path(__file__).parents[2] / "configs/paper.json").read_text())
    assert preset.pop("revision") == "c202236235762e1c871ad0ccb60c8ee5ba337b9a"
    (tmp_path / "paper.json").write_text(json.dumps(preset))
    flags = ["-m", tmp_path / "model", "-f", documents, "--max-new-tokens", 2, "--no-certificate"]
    cli("build", "--config", tmp_path / "paper.json", *flags, "-o", tmp_path / "cache")
    for name, tau, budget in ("cache_1gib", 0.001, 2**30), ("cache_4gib", 0.003, 2**32):
        table = Table(tmp_path / "cache", name)
        assert set(range(32)) - set(table.layers) == {0, 1, 3, 31}
        assert (table.layers[2].tau, table.config["budget"]) == (tau, budget)


def test_flags_overrule_a_preset(cli, pipeline, command, tmp_path):
    preset = {
        "tau": 0.5,
        "layers": "1",
        "no_certificate": True,
        "tables": [{"table": "a"}, {"table": "b"}],
    }
    (tmp_path / "preset.json").write_text(json.dumps(preset), encoding="utf-8-sig")
    cli(*command, "--config", tmp_path / "preset.json", "--table", "b", "-o", tmp_path / "cache")
    table = Table(tmp_path / "cache")
    assert {
        layer.folder.parent.name: (number, layer.tau) for number, layer in table.layers.items()
    } == {"b": (1, TAU)}


@pytest.mark.parametrize(
    "text, phrase",
    [
        ('{"taus": 1}', "taus"),
        ('{"seed": "first"}', "seed"),
        ('{"tables": [{"model": "other"}]}', "model"),
        ('{"tables": 1}', "tables"),
        ("[]", "object"),
        ("{", "JSON"),
    ],
)
def test_a_faulty_preset_is_named(cli, command, tmp_path, text, phrase):
    (tmp_path / "preset.json").write_text(text)
    refusal = cli.refusal(*command, "--config", tmp_path / "preset.json", "-o", tmp_path / "cache")
    assert "preset.json" in refusal and phrase in refusal
