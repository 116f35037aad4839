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
}
ROUNDING_ISA = "avx512-bf16"


def case(isa):
    return pytest.param(isa, marks=pytest.mark.skipif(not NEEDS[isa] <= FLAGS, reason=f"no {isa}"))


ALL_ISAS = [case(isa) for isa in NEEDS]
# Those that keep activations in FP32, and so can be held to an oracle's last digits.
ISAS = [case(isa) for isa in NEEDS if isa != ROUNDING_ISA]
USUAL_ISA = [isa for isa in NEEDS if isa != ROUNDING_ISA and NEEDS[isa] <= FLAGS][-1]
