"""Which weights a model in memory has."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from . import _bridge
from ._decoder import Decoder
from ._errors import MlpCacheError

DTYPES = {torch.bfloat16: b"BF16", torch.float16: b"F16", torch.float32: b"F32"}
UNBOUNDED_TOKENS = 1 << 24


def _tensors(model: Any) -> dict[str, Tensor]:
    """A tied tensor stands once, under its first name."""
    unique: dict[tuple[int, int], tuple[str, Tensor]] = {}
    for name, tensor in model.state_dict().items():
        if tensor.is_meta:
            raise MlpCacheError(f"{name}: is not in memory; load the model without offloading")
        unique.setdefault((tensor.data_ptr(), tensor.numel()), (name, tensor))
    return dict(unique.values())


def _hashed(name: str, tensor: Tensor) -> _bridge.Tensor:
    dtype = tensor.dtype if tensor.dtype in DTYPES else torch.float32
    values = tensor.to("cpu", dtype).contiguous()
    result = _bridge.Tensor(name.encode(), values.dim(), tuple(values.shape))
    _bridge.hash_tensor(result, DTYPES[dtype], values.data_ptr())
    return result


def fingerprint(model: Any) -> bytes:
    tensors = _tensors(model)
    names = sorted(tensors, key=lambda name: name.removeprefix("transformer.").encode())
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        hashed = list(threads.map(_hashed, names, map(tensors.__getitem__, names)))
    digest = _bridge.Digest()
    _bridge.fingerprint((_bridge.Tensor * len(hashed))(*hashed), len(hashed), digest)
    return digest.value


def _load_stored(model: Any) -> Any:
    """The model as its files have it, whole and in their dtype. They are mapped, not read."""
    place = {"revision": getattr(model.config, "_commit_hash", None), "local_files_only": True}
    config = transformers.AutoConfig.from_pretrained(
        model.name_or_path, trust_remote_code=False, **place
    )
    kind = getattr(transformers, (config.architectures or [""])[0], type(model))
    return kind.from_pretrained(model.name_or_path, dtype="auto", **place)


def stored_fingerprint(model: Any) -> bytes | None:
    """That of the model's files, if the model is what they hold, though it may be cast to another
    dtype, or lack the parts around its decoder."""
    if not model.name_or_path:
        return None
    try:
        stored = _load_stored(model)
    except (OSError, ValueError, RuntimeError):
        return None
    same_class = type(stored) is type(model)
    ours, theirs = (
        (each if same_class else Decoder(each).path[-1]).state_dict() for each in (model, stored)
    )
    if ours.keys() != theirs.keys():
        return None
    is_same = all(torch.equal(own.cpu(), theirs[name].to(own.dtype)) for name, own in ours.items())
    return fingerprint(stored) if is_same else None


def description(model: Any, decoder: Decoder, digest: bytes) -> _bridge.Model:
    name = model.name_or_path or f"a {type(model).__name__} in memory"
    is_folder = Path(name).is_dir()
    commit = None if is_folder else getattr(model.config, "_commit_hash", None)
    return _bridge.Model(
        os.fsencode(Path(name).resolve() if is_folder else name),
        commit and commit.encode(),
        digest,
        decoder.width,
        len(decoder.mlps),
        decoder.config.vocab_size,
        getattr(decoder.config, "max_position_embeddings", None) or UNBOUNDED_TOKENS,
    )
