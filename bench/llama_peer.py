"""llama.cpp as a peer: built for this processor from llama-cpp-python's source package, and driven
through the bare C functions of that package's bindings."""

import importlib
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import Any

from common import Speed

VERSION = "0.3.38"


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True, stdout=sys.stderr)


class Peer:
    """Keeps its source, its build and the converted models in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.package = folder / f"llama_cpp_python-{VERSION}"
        self.source = self.package / "vendor" / "llama.cpp"
        libraries = folder / "build" / "bin"
        if not (libraries / "libllama.so").exists():
            self.build()
        os.environ["LLAMA_CPP_LIB_PATH"] = str(libraries)
        sys.path.insert(0, str(self.package))
        self.api: Any = importlib.import_module("llama_cpp")
        importlib.import_module("llama_cpp._logger").set_verbose(False)
        self.api.llama_backend_init()

    def build(self) -> None:
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-build-isolation"]
        run(*download, "--no-binary", ":all:", "-d", self.folder, f"llama-cpp-python=={VERSION}")
        with tarfile.open(f"{self.package}.tar.gz") as archive:
            archive.extractall(self.folder, filter="data")
        cmake, build = [sys.executable, "-m", "cmake"], self.folder / "build"
        options = ["CMAKE_BUILD_TYPE=Release", "GGML_NATIVE=ON", "BUILD_SHARED_LIBS=ON"]
        options += [f"LLAMA_BUILD_{part}=OFF" for part in ["TESTS", "EXAMPLES", "SERVER", "APP"]]
        run(*cmake, "-S", self.source, "-B", build, *(f"-D{option}" for option in options))
        run(*cmake, "--build", build, "--target", "llama", "--parallel", os.cpu_count() or 1)

    def load(self, checkpoint: Path, dtype: str) -> Any:
        path = self.folder / f"{checkpoint.name}-{dtype}.gguf"
        if not path.exists():
            converter, partial = self.source / "convert_hf_to_gguf.py", path.with_suffix(".partial")
            run(sys.executable, converter, checkpoint, "--outtype", dtype, "--outfile", partial)
            partial.rename(path)
        parameters = self.api.llama_model_default_params()
        return self.api.llama_model_load_from_file(os.fsencode(path), parameters)

    def open_context(self, model: Any, tokens: int, threads: int, flash_attention: bool) -> Any:
        parameters = self.api.llama_context_default_params()
        parameters.n_ctx = parameters.n_batch = tokens
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.flash_attn_type = int(flash_attention)
        return self.api.llama_init_from_model(model, parameters)

    def feed(self, context: Any, tokens: list[int]) -> float:
        """Returns the seconds until the last token's logits are there."""
        array = (self.api.llama_token * len(tokens))(*tokens)
        batch = self.api.llama_batch_get_one(array, len(tokens))
        began = time.perf_counter()
        if self.api.llama_decode(context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        self.api.llama_synchronize(context)
        return time.perf_counter() - began

    def speed(self, context: Any, results: list[Any]) -> Speed:
        """It is fed our answers, and so does not even pay for sampling."""
        prefill = decode = 0.0
        for result in results:
            self.api.llama_memory_clear(self.api.llama_get_memory(context), False)
            prefill += self.feed(context, result["prompt_ids"])
            decode += sum(self.feed(context, [token]) for token in result["ids"][:-1])
        return Speed.of(results, prefill, decode)
