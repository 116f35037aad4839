"""fit on several captures."""

import numpy as np
import pytest
from numpy_reader import read_json
from safetensors.numpy import load_file
from tiny_models import write_prompts
from tiny_pipeline import COLLECT_FLAGS, FIT_FLAGS, PACK_FLAGS, hashes


@pytest.fixture(scope="module")
def collect(cli, pipeline, tmp_path_factory):
    def capture_of(prompts, *flags):
        folder = tmp_path_factory.mktemp("part")
        documents = write_prompts(folder / "documents.jsonl", prompts)
        cli(
            "collect",
            "-m",
            pipeline.model,
            "-f",
            documents,
            *COLLECT_FLAGS,
            *flags,
            "-o",
            folder / "c",
        )
        return folder / "c"

    return capture_of


def test_a_capture_given_twice_counts_once(cli, pipeline, tmp_path):
    cli("fit", pipeline.capture, pipeline.capture, *FIT_FLAGS, "-o", tmp_path / "fit")
    changed = {name for name, _ in hashes(tmp_path / "fit").items() ^ hashes(pipeline.fit).items()}
    assert changed == {"SHA256SUMS", "documents.safetensors", "fit.json"}  # copies, and the job
    copies = load_file(tmp_path / "fit" / "documents.safetensors")["copies"]
    assert np.array_equal(copies, 2 * pipeline.corpus["copies"])


def test_two_that_overlap_give_the_documents_and_hits_of_one(cli, pipeline, collect, tmp_path):
    old, new = collect(pipeline.prompts[:250]), collect(pipeline.prompts[200:])
    documents = write_prompts(
        tmp_path / "new.jsonl", pipeline.unseen_prompts(150) + pipeline.prompts[-5:]
    )

    def verified(name, *captures):
        cli("fit", *captures, *FIT_FLAGS, "-o", tmp_path / name)
        cli("pack", tmp_path / name, *PACK_FLAGS, "-o", tmp_path / f"{name}.cache")
        return cli.json("verify", "--cache", tmp_path / f"{name}.cache", "-f", documents)

    before, grown, whole = (
        verified("old", old),
        verified("grown", old, new),
        verified("whole", pipeline.capture),
    )
    assert grown["seen_in_build"] == 5
    hits = [report["hit_rate"]["combined"] for report in (before, grown, whole)]
    assert hits[0] < hits[1] == pytest.approx(hits[2], abs=0.05)

    corpus = load_file(tmp_path / "grown" / "documents.safetensors")
    for name in "key", "split", "length", "token", "kind":
        assert np.array_equal(corpus[name], pipeline.corpus[name])
    tune = load_file(tmp_path / "grown" / "layer_00.safetensors")["other_tune_document"]
    assert set(corpus["split"][tune]) == {1}
    cli("fit", old, new, "--max-rows", 1000, "-o", tmp_path / "fewer")
    outline = read_json(tmp_path / "fewer" / "fit.json", "fit")
    assert 998 <= outline["fit_rows"] + outline["tune_rows"] <= 1000


def test_they_must_share_weights_and_layers(cli, pipeline, collect, tmp_path):
    prompts, output = pipeline.prompts[:100], ["-o", tmp_path / "fit"]
    other = collect(prompts, "-m", pipeline.other_model)
    assert f"{other}: was collected from other weights" in cli.refusal(
        "fit", pipeline.capture, other, *output
    )
    first, last = collect(prompts, "--layers", 0), collect(prompts, "--layers", 2)
    assert "same --layers" in cli.refusal("fit", first, last, *output)
    assert cli.json("fit", pipeline.capture, last, *output)["layers"] == [2]
