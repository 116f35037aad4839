"""Runs llama.cpp's converter, given first, on a Qwen3.5 model that has no tokenizer."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any


def set_vocab(model: Any) -> None:
    model.gguf_writer.add_tokenizer_model("none")
    model.gguf_writer.add_vocab_size(model.hparams["vocab_size"])


def main() -> None:
    del sys.argv[0]
    source = Path(sys.argv[0]).parent
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    importlib.import_module("conversion.qwen").Qwen3_5TextModel.set_vocab = set_vocab
    sys.argv.append("--no-mtp")
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
