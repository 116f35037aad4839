"""Gemma 3's MLP includes the norm that follows it, in Python as in the engine."""

import numpy as np
import pytest
from engine_support import divergences, their_logits
from mlp_cache import attach
from mlp_cache.capture import collect
from test_capture import sorted_rows
from tiny_families import save_as_published
from tiny_models import write_prompts
from tiny_pipeline import narrow_prompts

TABLE = ["--regions", 8, "--tau", 0.05]


def assert_attaches(model, cache):
    prompts = narrow_prompts(10, 1)
    original = their_logits(model, prompts)
    with attach(model, cache, audit=1) as handle:
        cached = their_logits(model, prompts)
    stats = handle.stats()
    assert stats["prompt"]["hit_rate"] > 0.1 and stats["audit"]["violation_rate"] < 0.2
    assert 0 < divergences(original, cached).mean() < 0.02


def test_both_capture_the_same_rows(cli, tmp_path):
    model = save_as_published(tmp_path / "model", "Gemma 3 1B")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(20, 0))
    cli("collect", "-m", tmp_path / "model", "-f", documents, "--raw", "-o", tmp_path / "engine")
    collect(model, None, documents, tmp_path / "python", raw=True, quiet=True)
    found, wanted = (sorted_rows(tmp_path / name, 1) for name in ("python", "engine"))
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-2, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Gemma 3 4B", "Gemma 3 1B"])
def test_the_engines_table_attaches(cli, tmp_path, name):
    model = save_as_published(tmp_path / "model", name)
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(300, 0))
    flags = ["-m", tmp_path / "model", "-f", documents, "--raw", "--layers", "0-1"]
    cli("build", *flags, *TABLE, "-o", tmp_path / "cache")
    assert_attaches(model, tmp_path / "cache")


@pytest.mark.slow
def test_a_table_of_the_mlp_alone_is_for_python_alone(cli, tmp_path, monkeypatch):
    model = save_as_published(tmp_path / "model", "Gemma 3 1B")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(300, 0))
    with monkeypatch.context() as older:
        for module in "_arithmetic", "_decoder":
            older.setattr(f"mlp_cache.{module}.includes_norm", lambda _: False)
        collect(model, None, documents, tmp_path / "capture", raw=True, quiet=True, batch=300)
    cli("fit", tmp_path / "capture", *TABLE[:2], "-o", tmp_path / "fit")
    cli("pack", tmp_path / "fit", *TABLE[2:], "-o", tmp_path / "cache")
    assert_attaches(model, tmp_path / "cache")
    flags = ["--cache", tmp_path / "cache", "-m", tmp_path / "model", "-f", documents]
    assert "collect again" in cli.refusal("run", *flags)
