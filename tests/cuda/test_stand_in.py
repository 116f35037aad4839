"""The CUDA backend's operations on the host stand-in, and that faults in them would be found."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BACKEND = ROOT / "kernels/cuda"
KERNELS = sorted([*BACKEND.glob("device/*.cu"), ROOT / "distill/cuda/kernel.cu"])
SOURCES = sorted([*BACKEND.glob("*.c"), ROOT / "distill/cuda/operations.c", *KERNELS])
CC = os.environ.get("CC", "cc")
QUICK = ["--small", "--parity"]
SOLVES = ["cusolverDnSpotrfBatched", "cusolverDnXsyevd", "cusolverDnXsyevBatched"]
SANITIZING = bool(os.environ.get("MLP_CACHE_SANITIZE"))


@pytest.fixture
def check(build, gpu):
    def check(*flags, **env):
        command = [build / "bench/gpu-check", *flags]
        return subprocess.run(command, capture_output=True, text=True, env=gpu.environment | env)

    return check


def test_every_operation_matches_the_reference_kernels(check):
    done = check(*QUICK)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("(limit") == 41


@pytest.mark.slow
def test_the_timings_run(check):
    done = check("--small")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "70% hits" in done.stdout and done.stdout.count("a block of 8 rows") == 3


@pytest.mark.parametrize(
    "env",
    [{"STAND_IN_SINGULAR": fault} for fault in "123"]
    + [{"STAND_IN_FAILING": call} for call in SOLVES],
    ids=lambda env: "=".join(*env.items()),
)
def test_what_cusolver_fails_on_goes_to_the_host(check, env):
    done = check(*QUICK, **env)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_setting_gives_f32_products_tf32(check):
    assert check(*QUICK, STAND_IN_TF32="1").returncode == 0
    assert re.search("aligned F32 products.*DIFFERS", check(*QUICK, STAND_IN_TF32="2").stdout)


def test_gpu_check_needs_no_library(build):
    objects = subprocess.run(
        ["make", "-nB", "gpu-check", f"BUILD={build}", "NVCC="],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    sources = re.findall(r"-c (\S+\.c) ", objects)
    assert "fit/region.c" in sources and "pkg-config" not in objects
    command = [CC, "-M", "-I.", "-D_GNU_SOURCE", *sources]
    headers = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert not re.search("cjson|hdf5|cmocka|blas.h|lapack|zip|curl|openssl", headers)


@pytest.fixture
def planted(build, check, tmp_path):
    """What the parity check says of a backend that has `text` in place of one file."""

    def planted(path, text):
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True)
        copy.write_text(text)
        users = [copy] if path in SOURCES else KERNELS
        objects = [
            (build / "obj/stand_in" / source.relative_to(ROOT)).with_suffix(".o")
            for source in SOURCES
            if source != path and source not in users
        ]
        objects += [*(build / "obj/tests/stand_in").glob("*.o"), build / "obj/toolkit.a"]
        flags = ["-std=c11", "-D_GNU_SOURCE", "-fopenmp-simd", "-fPIC", "-shared", "-Wl,-Bsymbolic"]
        flags += [f"-I{tmp_path}", "-I.", "-Itests/stand_in", "-include", "device_code.h"]
        flags += ["-fsanitize=address,undefined"] if SANITIZING else []
        library = tmp_path / "planted.so"
        inputs = ["-xc", *users, "-xnone", *objects, "-llapacke", "-lopenblas", "-lm"]
        subprocess.run([CC, *flags, *inputs, "-o", library], cwd=ROOT, check=True)
        return check(*QUICK, MLP_CACHE_CUDA_LIBRARY=str(library))

    return planted


def test_a_backend_with_nothing_planted_passes(planted):
    path = BACKEND / "device/block.cuh"
    assert planted(path, path.read_text()).returncode == 0


DIFFERS = "differs from the CPU"
FAULTS = {
    "swapped leading dimensions": (
        "libraries.c",
        r"\(int\)right.pitch",
        "(int)left.pitch",
        "holds_matrix",
    ),
    "a swapped transposition": ("fitting.c", "OP_N : CUBLAS_OP_T", "OP_T : CUBLAS_OP_N", DIFFERS),
    "the wrong triangle": ("solver.c", "FILL_MODE_UPPER", "FILL_MODE_LOWER", DIFFERS),
    "an unread info": ("solver.c", r"has_run \? infos\[item\] == 0", "has_run ? true", DIFFERS),
    "a host read": ("backend.c", r"marks\[row\] ==", "mask[row] ==", "host code leave it alone"),
    "a host pointer": (
        "fitting.c",
        "job.picks = buffer",
        "job.picks = picks",
        "only_device_pointers",
    ),
    "the default stream": ("libraries.c", r"blas, gpu->stream", "blas, NULL", "is_ready"),
    "a stale tape": (
        "queue.c",
        r"send_tape\(gpu\);\s+if \(graph",
        "gpu->taped = 0; if (graph",
        DIFFERS,
    ),
    "an early reuse of a stage": (
        "memory.c",
        r"!MLPC_CUDA\(gpu, cudaEventSynchronize, gpu->copied\[stage\]\)",
        "0",
        "its source last",
    ),
    "a host pointer on the tape": (
        "attention.c",
        r"\{\s*span->state, span->position \+ token",
        "{(void *)span, span->position + token",
        "only_device_states",
    ),
    "inputs in BF16 alone": ("device/products.cu", r"mma_bf16\([^;]*low\);", "", DIFFERS),
    "a lost bit plane": ("device/low_bit.cuh", r"planes\[1\] >>", "planes[0] >>", DIFFERS),
    "a merge by the first block": ("device/block.cuh", r"\) == count - 1;", ") == 0;", DIFFERS),
    "no rescaling between runs": ("device/attention.cu", r" \* own->kept\[tiled\]", "", DIFFERS),
    "no decay between chunks": ("device/delta_chunks.cu", r"decay \* \*cell", "*cell", DIFFERS),
    "no support check": ("device/lookup.cu", r"sums\[STRAYS\] == 0 &&", "", DIFFERS),
    "no gate": ("device/lookup.cu", r"estimate <= thresholds_of\(job\).gate", "1", DIFFERS),
    "no screen": ("device/lookup.cu", r"estimate <= thresholds_of\(job\).screen", "1", DIFFERS),
    "endless patience": ("device/lookup.cu", "< job->patience", "< 99", DIFFERS),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(planted, name):
    file, pattern, replacement, phrase = FAULTS[name]
    text, count = re.subn(pattern, replacement, (BACKEND / file).read_text(), count=1)
    assert count == 1
    done = planted(BACKEND / file, text)
    assert done.returncode != 0 and phrase in done.stderr, done.stderr


# The stand-in runs one block at a time, so it cannot miss a barrier that is for other blocks.
BARRIERS = [
    pytest.param(path, found.span(), id=f"{path.name}:{number}")
    for path in sorted(BACKEND.glob("device/*"))
    for number, found in enumerate(
        re.finditer(r"__syncthreads\(\);(?!.*other blocks)", path.read_text())
    )
]


@pytest.mark.slow
@pytest.mark.parametrize("path, span", BARRIERS)
def test_each_missing_barrier_is_found(planted, path, span):
    text = path.read_text()
    done = planted(path, text[: span[0]] + text[span[1] :])
    assert done.returncode != 0 and re.search(f"{DIFFERS}|every thread reach", done.stderr), (
        done.stderr
    )


@pytest.mark.skipif(not SANITIZING, reason="only AddressSanitizer sees it")
def test_a_kernels_read_past_its_buffer_is_found(planted):
    path = BACKEND / "device/block.cuh"
    done = planted(path, path.read_text().replace("first + index < count ?", "first < count ?"))
    assert done.returncode != 0 and "use-after-poison" in done.stderr


def calls():
    """All that the backend makes, but those that end something, cannot fail, or have a fallback."""
    text = "".join(path.read_text() for path in SOURCES)
    made = set(re.findall(r"\b(?:cuda|cublas|cusolverDn)[A-Z]\w+", text))
    headers = "".join(path.read_text() for path in (ROOT / "tests/stand_in").glob("cu*.h"))
    declared = set(re.findall(r"^\w+_t (\w+)\(", headers, re.MULTILINE))
    assert declared <= made
    ending = "Destroy|FreeHost|LastError|DriverGetVersion|GetDeviceCount"
    return sorted(name for name in declared if not re.search(ending, name) and name not in SOLVES)


@pytest.mark.parametrize("call", calls())
def test_each_calls_status_is_checked(check, call):
    done = check(*QUICK, STAND_IN_FAILING=call)
    assert done.returncode == 1 and f"{call} failed" in done.stderr, done.stderr
    assert "Sanitizer" not in done.stderr
