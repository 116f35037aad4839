"""The benchmark writes a capture by itself, so it must keep to the format."""

import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "bench" / "wide_layer.py"


def test_a_small_mixture_is_fitted_and_hits(cli, tmp_path):
    flags = ["--width", "64", "--rows", "8000", "--components", "4", "--map-rank", "4"]
    flags += ["--budget", "1MiB", "--program", cli.path]
    done = subprocess.run(
        [sys.executable, SCRIPT, tmp_path, *flags],
        capture_output=True,
        text=True,
        env=cli.environment,
    )
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"Held-out rows: ([\d.]+)% hit", done.stdout)[1]) > 50
