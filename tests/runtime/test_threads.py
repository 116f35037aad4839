"""Lookups from many threads. `make sanitize` builds the driver with ThreadSanitizer."""

import os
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
    # libzip calls mktime, whose lock inside the C library it cannot see.
    environment = os.environ | {"TSAN_OPTIONS": "ignore_noninstrumented_modules=1"}
    done = subprocess.run(command, input=rows.tobytes(), capture_output=True, env=environment)
    assert (done.returncode, done.stderr) == (0, b"")
    expected = pipeline.table.layers[1].lookup(rows).hit.sum()
    assert expected > 50 and int(done.stdout) == pytest.approx(expected, abs=5)
