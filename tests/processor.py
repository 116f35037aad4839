"""The CPU paths, and which of them this processor runs."""

from pathlib import Path

import pytest

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
AVX512 = {"avx512f", "avx512bw"}
NEEDS = {
    "scalar": set(),
    "avx2": {"avx2", "fma"},
    "avx512": AVX512,
    "avx512-vnni": AVX512 | {"avx512_vnni"},
    "avx512-bf16": AVX512 | {"avx512_vnni", "avx512_bf16"},
    "neon": {"asimd"},
    "neon-dotprod": {"asimd", "asimddp"},
}
ROUNDING_ISA = "avx512-bf16"


def case(isa, *marks):
    skip = pytest.mark.skipif(not NEEDS[isa] <= FLAGS, reason=f"no {isa}")
    return pytest.param(isa, marks=[skip, *marks])


ALL_ISAS = [case(isa) for isa in NEEDS]
# Those that keep activations in FP32, and so can be held to an oracle's last digits.
ISAS = [case(isa) for isa in NEEDS if isa != ROUNDING_ISA]
USUAL_ISA = [isa for isa in NEEDS if isa != ROUNDING_ISA and NEEDS[isa] <= FLAGS][-1]


def swept(cases):
    """For a costly test: the paths that few processors choose are left to `make test-slow`."""
    quick = {"avx2", USUAL_ISA, ROUNDING_ISA}
    return [
        each if each.values[0] in quick else case(*each.values, pytest.mark.slow) for each in cases
    ]
