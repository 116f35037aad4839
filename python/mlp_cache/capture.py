"""Collects a capture from any Transformers decoder, for architectures that the engine lacks.

    python -m mlp_cache.capture -m MODEL -f FILE -o CAPTURE [flags]

The other flags are those of `mlp-cache collect`: --column, --question, --system, --max-new-tokens,
--max-tokens, --raw, --thinking, --answers, --limit, --seed, --group-by, --layers, --max-rows,
--encoding, --shard and --force.
"""

from . import _extra  # noqa: F401

# isort: split
import argparse
import ctypes
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from . import _bridge, _identity
from ._decoder import Decoder, Run, layer_list, on_host
from ._errors import MlpCacheError
from ._rendering import Renderer
from ._rows import stop_tokens
from .models import DEFAULT_MODEL, GREEDY, load_model

__all__ = ["collect"]

BATCH_TOKENS = 8192  # long documents make a batch smaller, and not the memory larger
Source = str | os.PathLike[str]


def _batches(documents: list[_bridge.Document], size: int) -> Iterator[list[_bridge.Document]]:
    """Of like lengths, so that little of each is padding."""
    batch: list[_bridge.Document] = []
    for document in sorted(documents, key=lambda each: each.length + each.max_new_tokens):
        tokens = (len(batch) + 1) * (document.length + document.max_new_tokens)
        if batch and (len(batch) == size or tokens > BATCH_TOKENS):
            yield batch
            batch = []
        batch.append(document)
    yield batch


def _padded(sequences: list[list[int]], side: str, device: torch.device) -> dict[str, Tensor]:
    def pad(rows: Iterable[list[int]]) -> Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_side=side).to(device)

    return {"input_ids": pad(sequences), "attention_mask": pad([1] * len(s) for s in sequences)}


class _Recorder:
    """The model writes a batch's answers, and then reads them again while its MLPs are watched."""

    def __init__(
        self, model: Any, decoder: Decoder, capture: ctypes.c_void_p, stops: list[int]
    ) -> None:
        self._model, self._decoder, self._capture, self._stops = model, decoder, capture, stops
        layers = range(len(decoder.mlps))
        self._mlps = {
            layer: decoder.mlp(layer)
            for layer in layers
            if _bridge.capture_has_layer(capture, layer)
        }

    def _answers(self, batch: list[_bridge.Document]) -> Iterator[list[int]]:
        asking = [document for document in batch if document.max_new_tokens > 0]
        written: list[list[int]] = []
        if asking:
            prompts = [document.tokens[: document.length] for document in asking]
            inputs = _padded(prompts, "left", self._model.device)
            longest = max(document.max_new_tokens for document in asking)
            whole = self._model.generate(
                **inputs,
                max_new_tokens=longest,
                pad_token_id=0,
                eos_token_id=self._stops or None,
                **GREEDY,
            )
            written = whole[:, inputs["input_ids"].shape[1] :].tolist()
        for document in batch:
            answer = written.pop(0) if document.max_new_tokens > 0 else []
            ends = (index + 1 for index, token in enumerate(answer) if token in self._stops)
            yield answer[: next(ends, None)]

    def _watch(self, undo: ExitStack, layer: int, lengths: dict[int, int]) -> None:
        call: list[Tensor] = []

        def keep(inputs: Tensor, run: Run) -> Tensor:
            outputs = run(inputs)
            call[:] = inputs.clone(), outputs.clone()  # a layer may go on to change them in place
            return outputs

        def record(states: Tensor) -> None:
            shape = len(lengths), max(lengths.values()), self._decoder.width
            arrays = [on_host(array).view(shape) for array in (*call, states)]
            call.clear()
            for index, document in enumerate(lengths):
                addresses = (array[index].data_ptr() for array in arrays)
                _bridge.capture_record(self._capture, document, layer, *addresses)

        self._mlps[layer].intercept(undo, keep)
        self._mlps[layer].watch_states(undo, record)

    def record(self, batch: list[_bridge.Document]) -> None:
        texts = {}
        for document, answer in zip(batch, self._answers(batch), strict=True):
            read, tokens = ctypes.c_size_t(), (ctypes.c_int32 * len(answer))(*answer)
            _bridge.capture_answer(self._capture, document.number, tokens, len(answer), read)
            texts[document.number] = (document.tokens[: document.length] + answer)[: read.value]
        with ExitStack() as undo:
            for layer in self._mlps:
                self._watch(undo, layer, {number: len(text) for number, text in texts.items()})
            inputs = _padded(list(texts.values()), "right", self._model.device)
            self._model.base_model(**inputs, use_cache=False)


def _record_all(recorder: _Recorder, capture: ctypes.c_void_p, batch: int, quiet: bool) -> None:
    documents = ctypes.POINTER(_bridge.Document)()
    with tqdm(desc="collect", unit=" documents", total=0, disable=quiet or None) as bar:
        while count := _bridge.capture_admit(capture, documents):
            bar.total += count
            for some in _batches(documents[:count], batch):
                recorder.record(some)
                bar.update(len(some))


def _collect(
    model: Any, tokenizer: Any, flags: list[str], batch: int, quiet: bool
) -> tuple[str, str]:
    """The report, as JSON and as text."""
    if batch < 1:
        raise MlpCacheError(f"a batch of {batch}: give 1 or more")
    decoder = Decoder(model)
    identity = _identity.in_files(model) or _identity.in_memory(model)
    described = _identity.description(model, decoder, identity)
    arguments = (ctypes.c_char_p * (len(flags) + 1))(*map(os.fsencode, flags))
    renderer = Renderer(tokenizer, stop_tokens(model, tokenizer))
    notes: list[bytes] = []
    note = _bridge.Note(lambda _, message: notes.append(message))
    capture = ctypes.c_void_p()
    with ExitStack() as undo, torch.no_grad():
        undo.callback(_bridge.capture_close, capture)
        undo.callback(model.train, model.training)
        model.eval()
        try:
            _bridge.capture_open(arguments, described, renderer.callback, note, capture)
        except MlpCacheError as error:
            raise renderer.failure or error from None
        for message in [] if quiet else notes:
            warnings.warn(message.decode(errors="replace"), stacklevel=3)
        _record_all(_Recorder(model, decoder, capture, renderer.stop_tokens), capture, batch, quiet)
        as_json, as_text = ctypes.c_char_p(), ctypes.c_char_p()
        _bridge.capture_finish(capture, as_json, as_text)
        return (as_json.value or b"").decode(), (as_text.value or b"").decode()


def collect(
    model: Any,
    tokenizer: Any,
    files: Source | Iterable[Source],
    output: Source,
    *,
    layers: Iterable[int] | str | None = None,
    batch: int = 32,
    quiet: bool = False,
    **options: str | int | bool | None,
) -> dict[str, Any]:
    """Writes a capture of the model on these documents, and returns `collect --json`'s report.

    The keywords are the command's flags, such as column="text", max_new_tokens=40 or raw=True.
    Answers are greedy. `tokenizer` may be None if the documents are token ids.
    """
    paths = [files] if isinstance(files, str | os.PathLike) else files
    flags = [f"--output={os.fspath(output)}", *(f"--file={os.fspath(path)}" for path in paths)]
    options["layers"] = None if layers is None else layer_list(layers)
    for name, value in options.items():
        if value is not None and value is not False:
            flags.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
    report: dict[str, Any] = json.loads(_collect(model, tokenizer, flags, batch, quiet)[0])
    return report


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m mlp_cache.capture",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("-m", "--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--revision", help="the model's branch, tag or commit")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--trust-remote-code", action="store_true", help="run the model's own code")
    parser.add_argument("--batch", type=int, default=32, help="documents at once (default 32)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress and no warnings")
    own, flags = parser.parse_known_args()
    loading = {key: vars(own)[key] for key in ["revision", "device", "dtype", "trust_remote_code"]}
    try:
        try:
            model, tokenizer = load_model(own.model, **loading)
        except OSError as error:
            raise MlpCacheError(error) from None
        as_json, as_text = _collect(model, tokenizer, flags, own.batch, own.quiet)
    except (ValueError, OSError, MemoryError) as error:
        print(f"mlp-cache: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 3
    print(as_json if own.json else as_text.rstrip())
    return 0


if __name__ == "__main__":
    sys.exit(main())
