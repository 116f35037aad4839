"""The structure that docs/architecture.md describes."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = [
    "base",
    "formats",
    "kernels",
    "model",
    "engine",
    "runtime",
    "collect",
    "fit",
    "verify",
    "pack",
    "distill",
    "bridge",
    "cli",
]
CORE = [
    *(f"base/{name}.c" for name in ["dtype", "error", "parallel", "pool", "progress", "threads"]),
    *(
        f"kernels/cpu/{name}.c"
        for name in ["attention", "backend", "bandwidth", "delta_net", "full_attention", "matrix"]
    ),
    "kernels/cpu/fitting.c",
    "kernels/fitting.c",
    "kernels/panels.c",
    *(f"model/{name}.c" for name in ["attention", "delta_net", "engram", "forward"]),
    "engine/sampling.c",
    *(
        f"fit/{name}.c"
        for name in [
            "kmeans",
            "layer",
            "moments",
            "plan",
            "eigen",
            "batches",
            "draw",
            "support",
            "region",
            "regression",
            "router",
        ]
    ),
    "runtime/predict.c",
    "runtime/route.c",
    "model/sequence.c",
    *(f"base/{name}.c" for name in ["limits", "paths", "size"]),
]


def test_each_folder_uses_only_those_above_it():
    includes = {
        (str(path.relative_to(ROOT)), level, FOLDERS.index(used))
        for level, folder in enumerate(FOLDERS)
        for path in (ROOT / folder).rglob("*.[ch]*")
        for used in re.findall(r'#include "(?:\.\./)?(\w+)/', path.read_text())
    }
    assert {used for _, _, used in includes} == set(range(len(FOLDERS)))
    assert [path for path, level, used in includes if used > level] == []


def test_the_core_builds_with_no_library(tmp_path):
    flags = ["-std=c11", "-D_GNU_SOURCE", "-pthread", "-I.", "-fPIC", "-shared", "-Wl,-z,defs"]
    command = [os.environ.get("CC", "cc"), *flags, *CORE, "-lm", "-o", tmp_path / "core.so"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
