"""Lookups from many threads. `make sanitize` builds the driver with ThreadSanitizer."""

import platform
import shutil
import subprocess

import pytest


def test_threads_share_a_table_without_a_race(pipeline, build):
    rows = pipeline.activations(1)["x"][:1000]
    command = [build / "tests/runtime/concurrent_lookups", pipeline.cache, "1"]
    # ThreadSanitizer cannot place its shadow under some kernels' random addresses.
    fixed = ["setarch", platform.machine(), "--addr-no-randomize"]
    if shutil.which("setarch") and subprocess.run([*fixed, "true"]).returncode == 0:
        command = fixed + command
    done = subprocess.run(command, input=rows.tobytes(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    expected = pipeline.table.layers[1].lookup(rows).hit.sum()
    assert expected > 50 and int(done.stdout) == pytest.approx(expected, abs=5)
