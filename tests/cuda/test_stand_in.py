"""The CUDA backend's operations on the host stand-in, and that faults in them would be found."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BACKEND = ROOT / "kernels/cuda"
SOURCES = sorted([*BACKEND.glob("*.c"), *BACKEND.glob("device/*.cu")])
CC = os.environ.get("CC", "cc")
SANITIZING = bool(os.environ.get("MLP_CACHE_SANITIZE"))


@pytest.fixture
def check(build, gpu):
    def check(mode, **env):
        command = [build / "bench/gpu-check", mode]
        return subprocess.run(command, capture_output=True, text=True, env=gpu.environment | env)

    return check


def test_every_operation_matches_the_reference_kernels(check):
    done = check("--small")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("(limit") == 23 and "70% hits" in done.stdout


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
        users = [copy] if path in SOURCES else sorted(BACKEND.glob("device/*.cu"))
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
        return check("--parity", MLP_CACHE_CUDA_LIBRARY=str(library))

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
    "an unread info": ("solver.c", r"infos\[item\] == 0 &&", "", DIFFERS),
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
    "no support check": ("device/lookup.cu", r"sums\[STRAYS\] == 0 &&", "", DIFFERS),
    "no gate": ("device/lookup.cu", r"estimate <= thresholds_of\(job\).gate", "1", DIFFERS),
    "no screen": ("device/lookup.cu", r"estimate <= thresholds_of\(&job\).screen", "1", DIFFERS),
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


BARRIERS = [
    pytest.param(path, found.span(), id=f"{path.name}:{number}")
    for path in sorted(BACKEND.glob("device/*"))
    for number, found in enumerate(re.finditer(r"__syncthreads\(\);", path.read_text()))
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
    """All that the backend makes, but those that end something or cannot fail."""
    text = "".join(path.read_text() for path in SOURCES)
    made = set(re.findall(r"\b(?:cuda|cublas|cusolverDn)[A-Z]\w+", text))
    headers = "".join(path.read_text() for path in (ROOT / "tests/stand_in").glob("cu*.h"))
    declared = set(re.findall(r"^\w+_t (\w+)\(", headers, re.MULTILINE))
    assert declared <= made
    ending = "Destroy|FreeHost|LastError|DriverGetVersion|GetDeviceCount"
    return sorted(name for name in declared if not re.search(ending, name))


@pytest.mark.parametrize("call", calls())
def test_each_calls_status_is_checked(check, call):
    done = check("--parity", STAND_IN_FAILING=call)
    assert done.returncode == 1 and f"{call} failed" in done.stderr, done.stderr
    assert "Sanitizer" not in done.stderr
