"""`run --exact` against plain decoding, which test_run.py holds to Transformers."""

import numpy as np
import pytest
from engine_support import id_lines
from numpy_reader import sha256
from processor import ALL_ISAS
from safetensors.numpy import load_file, save_file
from tiny_models import VOCABULARY, random_prompts
from tiny_pipeline import TABLE, edited_json, flipped, write_checksums

MANIFEST, NGRAMS = (f"drafts/{TABLE}/{name}" for name in ["manifest.json", "ngrams.safetensors"])


@pytest.fixture
def run(cli, pipeline):
    def run(prompts, *flags, **options):
        arguments = ["-m", pipeline.model, "-f", "-", "--max-new-tokens", 30]
        return cli.json("run", *arguments, *flags, input=id_lines(prompts), **options)

    return run


@pytest.fixture
def exact(run, pipeline):
    """The report of --exact, after comparing it with plain decoding's."""

    def exact(prompts, *flags, source=("--cache", pipeline.cache), **options):
        report = run(prompts, "--exact", *source, *flags, **options)
        assert report["results"] == run(prompts, *flags, **options)["results"]
        drafts = report["drafts"]
        decoded = sum(len(result["ids"][1:]) for result in report["results"])
        assert drafts["blocks"] + drafts["accepted"] == decoded
        for key in "drafted", "accepted":
            assert drafts[key] == sum(counts[key] for counts in drafts["sources"].values())
        return report

    return exact


def drafting_sources(report):
    return [name for name, counts in report["drafts"]["sources"].items() if counts["drafted"]]


@pytest.mark.parametrize("isa", ALL_ISAS)
def test_greedy_answers_are_the_plain_ones(exact, pipeline, isa):
    long = random_prompts(1, shortest=300, longest=300)
    report = exact(pipeline.prompts[:20] + long + [[7]], env={"MLP_CACHE_ISA": isa})
    assert 0 < report["drafts"]["accepted"] < report["drafts"]["drafted"]
    assert report["hit_rate"] == dict(combined=0, prompt=0, generated=0, vision=None, other=0)


@pytest.mark.parametrize(
    "flags",
    [
        ["--temperature", 0.05],
        ["--temperature", 0.7, "--top-k", 2],
        ["--temperature", 0.1, "--top-p", 0.6],
        ["--repetition-penalty", 1.05],
        ["--temperature", 0.2, "--top-k", 3, "--top-p", 0.8, "--repetition-penalty", 0.8],
    ],
)
def test_samples_are_the_plain_ones(exact, pipeline, flags):
    assert exact(pipeline.prompts[:30], *flags, "--seed", 3)["drafts"]["accepted"] > 0


@pytest.mark.parametrize("length", [0, 1, 2])
def test_answers_too_short_to_draft(exact, pipeline, length):
    drafts = exact(pipeline.prompts[:3], "--max-new-tokens", length)["drafts"]
    assert (drafts["drafted"], drafts["tokens_per_block"]) == (0, 1 if length == 2 else None)


def test_prompts_far_from_the_table(exact):
    report = exact(random_prompts(30), "--temperature", 1)
    assert report["drafts"]["drafted"] <= 0.2 * report["drafts"]["blocks"]


def test_each_source_alone(cli, exact, pipeline, tmp_path):
    prompts, looping = pipeline.prompts[:20], ["--repetition-penalty", 0.3]
    pipeline.pack(tmp_path / "bare", "--no-drafts")
    bare, full = ["--cache", tmp_path / "bare"], ["--cache", pipeline.cache]
    for source in [], bare, [*full, "--draft-from", "text"]:
        assert drafting_sources(exact(prompts, *looping, source=source)) == ["text"]
    assert drafting_sources(exact(prompts, source=[*full, "--draft-from", "table"])) == ["table"]

    command = ["run", "-f", pipeline.documents, "--limit", 1, "--exact", *bare]
    done = cli(*command)
    assert "has no drafts" in done.stderr and "tokens a forward pass" in done.stdout
    assert "no draft table" in cli.refusal(*command, "--draft-from", "table")


def test_flags_that_do_not_go_together(cli, pipeline):
    command = ["run", "--cache", pipeline.cache, "-f", pipeline.documents]
    assert "--layers" in cli.refusal(*command, "--exact", "--layers", 1)
    assert "--exact" in cli.refusal(*command, "--draft-from", "plan")
    assert "has other weights" in cli.refusal(*command, "--exact", "-m", pipeline.other_model)


def refusals(cli, pipeline, cache):
    write_checksums(cache)
    yield cli.refusal("run", "--exact", "--cache", cache, "-f", pipeline.documents)
    yield cli.refusal("verify", "--cache", cache, status=1)


@pytest.mark.parametrize("name", [MANIFEST, NGRAMS])
def test_new_checksums_do_not_hide_damage(cli, pipeline, cache, name):
    content = (cache / name).read_bytes()
    for damaged in flipped(content, -8), content[:-1], b"":
        (cache / name).write_bytes(damaged)
        assert all(name in refusal for refusal in refusals(cli, pipeline, cache))


def test_newer_drafts_stop_only_exact(cli, pipeline, cache):
    with edited_json(cache / MANIFEST) as manifest:
        manifest["version"] = 2
    assert all("newer format version 2" in refusal for refusal in refusals(cli, pipeline, cache))
    cli("run", "--cache", cache, "-f", pipeline.documents, "--limit", 1)


def replace_array(cache, name, change):
    arrays = load_file(cache / NGRAMS)
    save_file(arrays | {name: np.ascontiguousarray(change(arrays[name]))}, cache / NGRAMS)
    with edited_json(cache / MANIFEST) as manifest:
        manifest["sha256"] = sha256((cache / NGRAMS).read_bytes())
    with edited_json(cache / "configs" / f"{TABLE}.json") as config:
        config["drafts_sha256"] = sha256((cache / MANIFEST).read_bytes())


@pytest.mark.parametrize(
    "name, change",
    [
        ("context", np.flip),
        ("context", np.zeros_like),
        ("token", np.negative),
        ("token", lambda values: values[1:]),
        ("count", np.zeros_like),
        ("count", lambda values: values + 1),
        ("total", lambda values: values.astype("u8")),
    ],
)
def test_arrays_are_checked_though_every_hash_fits(cli, pipeline, cache, name, change):
    replace_array(cache, name, change)
    assert all(NGRAMS in refusal for refusal in refusals(cli, pipeline, cache))


def test_a_token_beyond_the_vocabulary_is_refused(cli, pipeline, cache):
    replace_array(cache, "token", lambda values: np.append(values[:-1], np.int32(VOCABULARY)))
    refusal = next(refusals(cli, pipeline, cache))
    assert NGRAMS in refusal and f"token id {VOCABULARY} is outside" in refusal
