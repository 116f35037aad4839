"""The structure that docs/architecture.md describes."""

import graphlib
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# Each may use only those before it. The manual's table is the list.
FOLDERS = re.findall(
    r"`(\w+)/`",
    "".join(re.findall(r"^\| (`\w+/`[^|]*)\|", (ROOT / "docs/architecture.md").read_text(), re.M)),
)
CORE = [
    *(f"base/{name}.c" for name in ["dtype", "error", "parallel", "pool", "progress", "threads"]),
    *(
        f"kernels/cpu/{name}.c"
        for name in ["attention", "backend", "bandwidth", "delta_net", "full_attention"]
    ),
    *(f"kernels/cpu/{name}.c" for name in ["bounded_attention", "fitting", "matmul", "matrix"]),
    "kernels/fitting.c",
    "kernels/panels.c",
    "kernels/weight_types.c",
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


def includes():
    """Each source file of the product, with one that it includes."""
    return [
        (path.relative_to(ROOT), Path(used))
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.[ch]*")
        for used in re.findall(r'#include "(?:\.\./)?(\w+/[^"]+)', path.read_text())
    ]


def test_each_folder_uses_only_those_above_it():
    levels = [[FOLDERS.index(path.parts[0]) for path in pair] + [pair] for pair in includes()]
    assert {used for _, used, _ in levels} == set(range(len(FOLDERS)))
    assert [pair for level, used, pair in levels if used > level] == []


@pytest.mark.parametrize(
    "unit", [lambda path: path.with_suffix(""), lambda path: path.parent], ids=["files", "folders"]
)
def test_no_includes_go_in_a_circle(unit):
    """A source file and its header count as one."""
    order = graphlib.TopologicalSorter()
    for user, used in includes():
        if unit(user) != unit(used):
            order.add(unit(user), unit(used))
    assert len(list(order.static_order())) >= len(FOLDERS)


def test_only_the_step_loop_runs_the_forward_pass():
    sources = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.c")]
    callers = {path.relative_to(ROOT) for path in sources if "mlpc_forward(" in path.read_text()}
    assert callers == {Path("model/forward.c"), Path("engine/engine.c")}


def test_the_core_builds_with_no_library(tmp_path):
    flags = ["-std=c11", "-D_GNU_SOURCE", "-pthread", "-I.", "-fPIC", "-shared", "-Wl,-z,defs"]
    command = [os.environ.get("CC", "cc"), *flags, *CORE, "-lm", "-o", tmp_path / "core.so"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
