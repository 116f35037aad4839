"""The lookup library against the NumPy reader."""

import os
import subprocess

import numpy as np
import pytest
from numpy_reader import Table
from processor import ALL_ISAS
from tiny_pipeline import ROUNDING, TABLE, WIDTH, write_checksums


@pytest.fixture
def driver(build):
    return build / "tests" / "tools" / "lookup_rows"


def awkward_rows(inputs):
    """The recorded rows, and others that are near them, far from them or not finite."""
    draw = np.random.default_rng(0)
    some = inputs[:1000]
    broken = some[:6].copy()
    broken[:, -1] = [np.nan, np.inf, -np.inf, 1e20, 7e4, 0]
    noise = draw.normal(size=some.shape)
    rows = [inputs, some + 0.2 * noise, 1.3 * some, noise, broken, np.zeros((1, WIDTH))]
    return np.concatenate(rows).astype(np.float32)


def assert_parity(driver, cache, layer, reader, inputs, **env):
    done = subprocess.run(
        [driver, cache, str(layer)],
        input=inputs.tobytes(),
        capture_output=True,
        env=os.environ | env,
    )
    assert done.returncode == 0, done.stderr
    answers = np.frombuffer(done.stdout, np.float32).reshape(len(inputs), 1 + WIDTH)
    expected = reader.lookup(inputs)
    clear = expected.margin > ROUNDING
    assert clear.mean() >= 0.98
    assert 0.05 <= expected.hit.mean() <= 0.95
    assert np.array_equal(answers[clear, 0], expected.hit[clear])
    assert abs(answers[clear, 1:] - np.nan_to_num(expected.outputs[clear])).max() <= 1e-5
    return done.stderr


@pytest.mark.parametrize("isa", ALL_ISAS)
def test_library_gives_the_readers_hits_and_outputs(pipeline, driver, isa):
    for layer, reader in pipeline.table.layers.items():
        assert len(set(reader.ranks)) >= 3
        inputs = awkward_rows(pipeline.activations(layer)["x"])
        assert_parity(driver, pipeline.cache, layer, reader, inputs, MLP_CACHE_ISA=isa)


@pytest.mark.parametrize("table_bytes", [0, 1 << 30])
@pytest.mark.parametrize("rows", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_gpu_gives_them_on_a_callers_stream(pipeline, build, gpu, rows, table_bytes):
    inputs = awkward_rows(pipeline.activations(1)["x"][:rows])
    driver, reader = build / "tests/tools/lookup_on_stream", pipeline.table.layers[1]
    env = gpu.environment | {"TABLE_BYTES": str(table_bytes)}
    host_bytes = int(assert_parity(driver, pipeline.cache, 1, reader, inputs, **env))
    assert (host_bytes > 0) == (table_bytes == 0)


@pytest.mark.parametrize("regions, rank", [(60, 1), (60, 3), (1, 128)])
def test_parity_at_extreme_shapes(cli, pipeline, driver, tmp_path, regions, rank):
    fit, cache = tmp_path / "fit", tmp_path / "cache"
    cli("fit", pipeline.capture, "--layers", 2, "--regions", regions, "--rank", rank, "-o", fit)
    cli("pack", fit, "--tau", 0.08, "--violation-target", 1, "-o", cache)
    inputs = awkward_rows(pipeline.activations(2)["x"])
    assert_parity(driver, cache, 2, Table(cache).layers[2], inputs)


@pytest.mark.parametrize("how", ["compressed", "zip64"])
def test_control_saved_again_is_read(cli, pipeline, driver, cache, monkeypatch, how):
    path = cache / TABLE / "layer_01" / "control.npz"
    with np.load(path) as archive:
        arrays = dict(reversed(list(archive.items())))
    with monkeypatch.context() as patch:
        if how == "zip64":
            patch.setattr("zipfile.ZIP64_LIMIT", 0)
        (np.savez if how == "zip64" else np.savez_compressed)(path, **arrays)
    assert (b"PK\x06\x06" in path.read_bytes()) == (how == "zip64")
    assert_parity(driver, cache, 1, pipeline.table.layers[1], pipeline.activations(1)["x"])
    assert str(path) in cli.refusal("verify", "--cache", cache, status=1)
    write_checksums(cache)
    cli("verify", "--cache", cache)
