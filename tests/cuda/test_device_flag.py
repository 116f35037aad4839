"""What --device comes to where there is no GPU, or one that cannot be trusted."""

import ctypes
import json

import pytest
from engine_support import id_lines


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


needs_no_driver = pytest.mark.skipif(has_driver(), reason="an NVIDIA driver is installed")


@pytest.fixture(params=["collect", "fit", "build", "run", "verify", "sweep"])
def command(request, pipeline, tmp_path):
    documents = ["-f", pipeline.documents, "--limit", 2]
    out = ["-o", tmp_path / "out"]
    return [request.param] + {
        "collect": [*pipeline.collect_flags, *out],
        "fit": [pipeline.capture, *out],
        "build": [*pipeline.collect_flags, *out],
        "run": ["--cache", pipeline.cache, *documents],
        "verify": ["--cache", pipeline.cache, *documents],
        "sweep": [pipeline.fit, *out],
    }[request.param]


@needs_no_driver
def test_without_a_driver_cuda_fails_with_the_cause(cli, command, tmp_path):
    refusal = cli.refusal(*command, "--device", "cuda", status=3)
    assert "no NVIDIA driver is installed" in refusal and "--device cpu" in refusal
    assert list(tmp_path.iterdir()) == []


def run(program, pipeline, *flags, **options):
    arguments = ["run", "--cache", pipeline.cache, "-f", "-", "--json", *flags]
    return program(*arguments, input=id_lines(pipeline.prompts[:2]), **options)


@needs_no_driver
@pytest.mark.parametrize("loads_the_backend", [False, True])
def test_without_a_driver_auto_uses_the_cpu_and_says_so(cli, build, pipeline, loads_the_backend):
    backend = build / "lib/libmlpcache-cuda.so"
    if loads_the_backend and not backend.exists():
        pytest.skip("built without nvcc")
    done = run(cli, pipeline, env={"MLP_CACHE_CUDA_LIBRARY": str(backend) * loads_the_backend})
    assert done.stderr.count("using the CPU: no NVIDIA driver is installed") == 1
    asked = run(cli, pipeline, "--device", "cpu")
    assert "using" not in asked.stderr
    assert json.loads(asked.stdout)["results"] == json.loads(done.stdout)["results"]


def test_auto_takes_a_gpu_that_works(gpu, pipeline):
    assert "using Host stand-in" in run(gpu, pipeline).stderr


@pytest.mark.parametrize(
    "env, cause",
    [
        ({"STAND_IN_TF32": "2"}, "differs from the CPU in"),
        ({"STAND_IN_CAPABILITY": "7"}, "compute capability 7.0, and 8.0 is needed"),
        ({"STAND_IN_CAPABILITY": "0"}, "no usable GPU"),
        ({"MLP_CACHE_CUDA_LIBRARY": "/nowhere.so"}, "/nowhere.so"),
        ({"MLP_CACHE_CUDA_LIBRARY": "libm.so.6"}, "not the CUDA backend of this release"),
    ],
)
def test_nothing_is_built_on_a_gpu_that_is_unfit(gpu, pipeline, tmp_path, env, cause):
    fit = ["fit", pipeline.capture, "--layers", 1, "-o", tmp_path / "fit"]
    assert cause in gpu.refusal(*fit, "--device", "cuda", env=env, status=3)
    assert list(tmp_path.iterdir()) == []
    notes = gpu(*fit, env=env).stderr
    assert "using the CPU: " in notes and cause in notes
