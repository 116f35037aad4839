"""Fixtures for every Python test. `make test` builds the programs and sets MLP_CACHE_BUILD."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build():
    return (ROOT / os.environ.get("MLP_CACHE_BUILD", "build")).resolve()


@pytest.fixture(scope="session")
def real_model():
    """The default model's folder. Without a network its tests are skipped, except in CI."""
    from huggingface_hub import hf_hub_download

    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    try:
        paths = [hf_hub_download(REAL_MODEL, name) for name in [*names, "model.safetensors"]]
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{REAL_MODEL} cannot be downloaded: {error}")
    return Path(paths[0]).parent
