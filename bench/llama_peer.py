"""llama.cpp as a peer: built for this processor from llama-cpp-python's source package, and driven
through its own programs or the bare C functions of that package's bindings."""

import importlib
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import Speed
from numpy.typing import NDArray

VERSION = "0.3.38"
PROGRAMS = ["llama-server", "llama-bench", "llama-imatrix", "llama-quantize"]


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True, stdout=sys.stderr)


class Peer:
    """Keeps its source, its build and the converted models in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.package = folder / f"llama_cpp_python-{VERSION}"
        self.source = self.package / "vendor" / "llama.cpp"
        self.programs = folder / "build" / "bin"
        if not all((self.programs / name).exists() for name in PROGRAMS):
            self.build()
        os.environ["LLAMA_CPP_LIB_PATH"] = str(self.programs)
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
        unused = ["BUILD_TESTS", "BUILD_EXAMPLES", "USE_PREBUILT_UI", "OPENSSL"]
        options += [f"LLAMA_{part}=OFF" for part in unused]
        run(*cmake, "-S", self.source, "-B", build, *(f"-D{option}" for option in options))
        run(*cmake, "--build", build, "--target", *PROGRAMS, "--parallel", os.cpu_count() or 1)

    def convert(self, checkpoint: Path, dtype: str) -> Path:
        path = self.folder / f"{checkpoint.name}-{dtype}.gguf"
        if not path.exists():
            partial = path.with_suffix(".partial")
            converter = [self.source / "convert_hf_to_gguf.py"]
            if not (checkpoint / "tokenizer.json").exists():
                converter.insert(0, Path(__file__).with_name("llama_untokenized.py"))
            run(sys.executable, *converter, checkpoint, "--outtype", dtype, "--outfile", partial)
            partial.rename(path)
        return path

    def quantise(self, checkpoint: Path, dtype: str, text: Path) -> Path:
        """With an importance matrix of `text`. The results are kept beside that."""
        source, importance = self.convert(checkpoint, "f16"), text.with_suffix(".imatrix.gguf")
        path, partial = text.with_suffix(f".{dtype}.gguf"), text.with_suffix(".partial.gguf")
        if not importance.exists():
            flags = ["-m", source, "-f", text, "--parse-special", "--no-ppl", "-o", partial]
            run(self.programs / "llama-imatrix", *flags)
            partial.rename(importance)
        if not path.exists():
            run(self.programs / "llama-quantize", "--imatrix", importance, source, partial, dtype)
            partial.rename(path)
        return path

    def bench(self, path: Path, threads: int) -> dict[str, float]:
        """llama-bench's tokens a second, by the setting of flash attention."""
        flags = ["-m", path, "-t", threads, "-p", 0, "-n", 32, "-r", 2, "-fa", "0,1", "-o", "json"]
        words = [str(word) for word in [self.programs / "llama-bench", *flags]]
        rows = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
        return {"on" if row["flash_attn"] else "off": row["avg_ts"] for row in rows}

    def load(self, path: Path) -> Any:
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

    def logits(self, context: Any, tokens: list[int], first: int) -> NDArray[np.float32]:
        """Of the positions from `first` on."""
        api = self.api
        api.llama_memory_clear(api.llama_get_memory(context), False)
        batch = api.llama_batch_init(len(tokens), 0, 1)
        batch.n_tokens = len(tokens)
        for position, token in enumerate(tokens):
            batch.token[position], batch.pos[position] = token, position
            batch.n_seq_id[position], batch.seq_id[position][0] = 1, 0
            batch.logits[position] = position >= first
        if api.llama_decode(context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        api.llama_batch_free(batch)
        size = api.llama_vocab_n_tokens(api.llama_model_get_vocab(api.llama_get_model(context)))
        shape = (len(tokens) - first, size)
        return np.ctypeslib.as_array(api.llama_get_logits(context), shape).copy()

    def speed(self, context: Any, results: list[Any]) -> Speed:
        """It is fed our answers, and so does not even pay for sampling."""
        prefill = decode = 0.0
        for result in results:
            self.api.llama_memory_clear(self.api.llama_get_memory(context), False)
            prefill += self.feed(context, result["prompt_ids"])
            decode += sum(self.feed(context, [token]) for token in result["ids"][:-1])
        return Speed.of(results, prefill, decode)
