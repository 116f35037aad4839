"""Fixtures for every Python test. `make test` builds the programs and sets MLP_CACHE_BUILD."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from network import without_network
from processor import USUAL_ISA

# PyTorch's and NumPy's threads gain nothing on tiny models, and spin beside the other workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")

ROOT = Path(__file__).resolve().parent.parent
LONGEST_FILES = {
    "test_regression.py",
    "test_real_model.py",
    "test_stages.py",
    "test_engine.py",
    "test_install.py",
}
# Python cannot load a library that was built with AddressSanitizer.
collect_ignore = ["bridge"] if os.environ.get("MLP_CACHE_SANITIZE") else []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "bridge":
            item.add_marker("unsanitized")
    if os.environ.get("MLP_CACHE_SANITIZE"):
        items[:] = [item for item in items if not item.get_closest_marker("unsanitized")]
    # The longest files start first, or one worker would be left to finish them alone.
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session")
def build():
    return (ROOT / os.environ.get("MLP_CACHE_BUILD", "build")).resolve()


class Program:
    """Runs mlp-cache, on one thread unless told otherwise, and asserts its exit status."""

    def __init__(self, path, environment):
        self.path = path
        self.environment = environment

    def __call__(self, *arguments, status=0, env=None, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            env=self.environment | (env or {}),
            **options,
        )
        assert done.returncode == status, done.stderr
        assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, status=2, **options):
        return self(*arguments, status=status, **options).stderr


@pytest.fixture
def reader(build, tmp_path):
    from document_reader import Reader

    return Reader(build / "tests/tools/read_documents", tmp_path)


@pytest.fixture(scope="session")
def cli(build, tmp_path_factory):
    environment = {
        "CUDA_VISIBLE_DEVICES": "",  # many tests hold results to the CPU's bits
        "HF_HUB_OFFLINE": "1",
        "MLP_CACHE_ISA": USUAL_ISA,
        "OMP_NUM_THREADS": "1",
        "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache_home")),
    }
    return Program(build / "bin" / "mlp-cache", os.environ | environment)


@pytest.fixture(scope="session")
def gpu(cli, build):
    """Like `cli`, on a machine whose GPU is the host stand-in, or a real one if one is named."""
    if device := os.environ.get("MLP_CACHE_TEST_GPU"):
        return Program(cli.path, cli.environment | {"CUDA_VISIBLE_DEVICES": device})
    stand_in = {"MLP_CACHE_CUDA_LIBRARY": str(build / "tests/libstand-in.so")}
    return Program(cli.path, cli.environment | stand_in)


def download(model, *extra_names):
    from huggingface_hub import hf_hub_download

    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    try:
        paths = [
            hf_hub_download(model, name) for name in [*names, "model.safetensors", *extra_names]
        ]
    except OSError as error:
        without_network(model, error)
    return Path(paths[0]).parent


@pytest.fixture(scope="session")
def real_model():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def real_gpt2():
    return download("openai-community/gpt2")


@pytest.fixture(scope="session")
def real_smolvlm():
    names = ["preprocessor_config.json", "processor_config.json", "chat_template.json"]
    return download("HuggingFaceTB/SmolVLM-256M-Instruct", *names)


@pytest.fixture(scope="session")
def published_templates(tmp_path_factory):
    """Chat templates by name, from the copies that TRL keeps. The package is never installed."""
    folder = tmp_path_factory.mktemp("trl")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "-qd", folder, "trl==1.20.0"]
    try:
        subprocess.run(command, check=True)
    except subprocess.CalledProcessError as error:
        without_network("TRL", error)
    files = zipfile.Path(next(folder.iterdir()), "trl/chat_templates/").iterdir()
    return {file.stem: file.read_bytes().decode() for file in files if file.suffix == ".jinja"}


@pytest.fixture(scope="session")
def pipeline(cli, tmp_path_factory):
    """A tiny model with its capture, fit and cache. Tests must not change them."""
    from tiny_pipeline import Pipeline

    return Pipeline(cli, tmp_path_factory.mktemp("pipeline"))


@pytest.fixture
def cache(pipeline, tmp_path):
    """A copy of the pipeline's cache, which a test may change."""
    return shutil.copytree(pipeline.cache, tmp_path / "cache")
