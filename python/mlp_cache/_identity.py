"""Which weights a model in memory has."""

import json
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import constants, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from . import _bridge
from ._arithmetic import CONVERTED_TYPES, arithmetic
from ._decoder import Decoder
from ._errors import MlpCacheError

DTYPES = {torch.bfloat16: b"BF16", torch.float16: b"F16", torch.float32: b"F32"}
TOWER = "model.visual."  # Qwen3.5 may be saved, or loaded, without it
# Those of Gemma 3 too, which the engine never reads.
TOWERS = TOWER, "model.vision_tower.", "model.multi_modal_projector."
#: What Gemma 3's published files call Transformers' tensors.
OLDER_NAMES = {
    "model.language_model.": "language_model.model.",
    "lm_head.": "language_model.lm_head.",
}
#: The published names of a Qwen3.5's tensors, from those that saving a fine-tune may give them.
KEY_MAPPING = {
    r"^model\.(?:language_model\.)+visual\.": TOWER,
    r"^model\.(?:language_model\.){2,}": "model.language_model.",
}
UNBOUNDED_TOKENS = 1 << 24


class Identity(NamedTuple):
    fingerprint: bytes
    without_tower: tuple[bytes, ...]  # for each way in which files name the decoder
    commit: str | None = None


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


def _fingerprint(hashed: list[_bridge.Tensor]) -> bytes:
    hashed = sorted(hashed, key=lambda each: each.name.removeprefix(b"transformer."))
    digest = _bridge.Digest()
    _bridge.fingerprint((_bridge.Tensor * len(hashed))(*hashed), len(hashed), digest)
    return digest.value


def _under_older_name(hashed: _bridge.Tensor) -> _bridge.Tensor:
    result, name = _bridge.Tensor.from_buffer_copy(hashed), hashed.name.decode()
    for prefix, older in OLDER_NAMES.items():
        if name.startswith(prefix):
            result.name = (older + name.removeprefix(prefix)).encode()
    return result


def _identity(tensors: dict[str, Tensor]) -> Identity:
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        hashed = list(threads.map(_hashed, tensors, tensors.values()))
    decoder = [each for each in hashed if not each.name.decode().startswith(TOWERS)]
    older = [_under_older_name(each) for each in decoder]
    return Identity(_fingerprint(hashed), (_fingerprint(decoder), _fingerprint(older)))


def in_memory(model: Any) -> Identity:
    return _identity(_tensors(model))


def loading_options(config: Any) -> dict[str, Any]:
    """For `from_pretrained`, which would otherwise make up the tensors that it does not find."""
    return {"key_mapping": KEY_MAPPING} if config.model_type.startswith("qwen3_5") else {}


def _sources(name: str, revision: str | None) -> Iterator[tuple[Path, str | None]]:
    """The folders that a model may have come from, and their commits: it does not say which."""
    if Path(name).is_dir():
        yield Path(name), None
        return
    asked = try_to_load_from_cache(name, "config.json", revision=revision)
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    for config in sorted(snapshots.glob("*/config.json"), key=lambda path: str(path) != asked):
        yield config.parent, config.parent.name


def _published(name: str) -> str:
    for pattern, replacement in KEY_MAPPING.items():
        name = re.sub(pattern, replacement, name)
    return name


def _mapped_tensors(folder: Path) -> dict[str, Tensor]:
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        return {_published(name): tensor for name, tensor in load_file(single).items()}
    shards = json.loads(index.read_bytes())["weight_map"] if index.exists() else {}
    files = {shard: load_file(folder / shard) for shard in set(shards.values())}
    return {_published(name): files[shard][name] for name, shard in shards.items()}


def _restore(stored: Any, folder: Path) -> dict[str, str]:
    """Undoes Transformers' cast to one dtype, which rounds Qwen3.5's few F32 tensors. Returns the
    files' names for tensors, which differ where a decoder was saved as a part of a larger model."""
    mapped, names = _mapped_tensors(folder), {}
    for name, tensor in stored.state_dict(keep_vars=True).items():
        nested = name.replace("model.", "model.language_model.", 1)
        names[name] = nested if name not in mapped and nested in mapped else name
        source = mapped.get(names[name], tensor)
        if source.dtype != tensor.dtype and source.shape == tensor.shape:
            tensor.data = source
    return names


def _is_cast_of(own: Tensor, source: Tensor, usual: torch.dtype) -> bool:
    """Directly, or by way of the dtype that the model's config names."""
    return any(torch.equal(own.cpu(), source.to(way).to(own.dtype)) for way in (own.dtype, usual))


def _converted_identity(model: Any, folder: Path) -> Identity | None:
    """A model from `distill` has its files' names, but leaves out the tower that the engine has."""
    mapped, ours = _mapped_tensors(folder), model.state_dict()
    if not all(
        name in mapped and _is_cast_of(own, mapped[name], torch.bfloat16)
        for name, own in ours.items()
    ):
        return None
    tower = [name for name in mapped if name.startswith(TOWER)]
    return _identity({name: mapped[name] for name in [*ours, *tower]})


def _stored_identity(model: Any, folder: Path) -> Identity | None:
    if model.config.model_type in CONVERTED_TYPES:
        return _converted_identity(model, folder)
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    kind = getattr(transformers, (config.architectures or [""])[0], type(model))
    stored, loading = kind.from_pretrained(
        folder, dtype="auto", output_loading_info=True, **loading_options(config)
    )
    usual, made_up = stored.dtype, loading["missing_keys"]
    if not all(name.startswith(TOWER) for name in made_up):
        return None
    names = _restore(stored, folder)

    same_class = type(stored) is type(model)
    ours, theirs = (
        (each if same_class else Decoder(each).path[-1]).state_dict() for each in (model, stored)
    )
    if ours.keys() != theirs.keys():
        return None
    changed = [name for name, own in ours.items() if not _is_cast_of(own, theirs[name], usual)]
    if not all(name.startswith(TOWER) for name in changed):
        return None
    if changed:  # the model's tower is not that of the files, and its decoder is
        made_up = {name for name in ours if name.startswith(TOWER)}
    tensors = _tensors(stored).items()
    return _identity({names[name]: tensor for name, tensor in tensors if name not in made_up})


def in_files(model: Any) -> Identity | None:
    """That of the model's files, if the model is what they hold, though it may be cast to another
    dtype, or lack the parts around its decoder. The files are mapped, not read."""
    revision = getattr(model, "requested_revision", None)  # from load_model
    with suppress(ValueError):  # a name that is neither a folder nor a repository's
        for folder, commit in _sources(model.name_or_path, revision) if model.name_or_path else ():
            with suppress(OSError, ValueError, RuntimeError, ImportError, SafetensorError):
                if (found := _stored_identity(model, folder)) is not None:
                    return found._replace(commit=commit)
    return None


def description(model: Any, decoder: Decoder, identity: Identity) -> _bridge.Model:
    name = model.name_or_path or f"a {type(model).__name__} in memory"
    return _bridge.Model(
        os.fsencode(Path(name).resolve() if Path(name).is_dir() else name),
        identity.commit and identity.commit.encode(),
        identity.fingerprint,
        arithmetic(model.config).encode(),
        decoder.width,
        len(decoder.mlps),
        decoder.config.vocab_size,
        getattr(decoder.config, "max_position_embeddings", None) or UNBOUNDED_TOKENS,
        decoder.mlp_weights(),
    )
