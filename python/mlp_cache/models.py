"""Loads a Transformers model, and asks it a question as `mlp-cache run` would."""

from . import _extra  # noqa: F401

# isort: split
import os
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image, ImageOps
from tokenizers import Tokenizer, decoders
from transformers.utils.hub import cached_file

from ._chat import IMAGE_MARK, Chat, message, tokenizer_of
from ._errors import MlpCacheError
from ._identity import loading_options
from ._rows import stop_tokens

__all__ = ["DEFAULT_MODEL", "generate", "load_model"]

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: A model's own generation_config may ask for other settings than the engine's.
GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}

Picture = str | os.PathLike[str] | Image.Image


def _follow_file(tokenizer: Any, name: str | os.PathLike[str], revision: str | None) -> None:
    """Some classes replace the steps of a BPE tokenizer.json, which the engine follows."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or not (
        isinstance(backend.decoder, decoders.ByteLevel)
        or getattr(backend.model, "byte_fallback", False)
    ):
        return
    try:
        path = cached_file(name, "tokenizer.json", revision=revision, local_files_only=True)
    except OSError:  # it was made from other files
        return
    written = Tokenizer.from_file(str(path))
    for step in "normalizer", "pre_tokenizer", "model", "decoder":
        setattr(backend, step, getattr(written, step))


def load_model(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    revision: str | None = None,
    device: str | torch.device = "auto",
    dtype: str | torch.dtype | None = None,
    trust_remote_code: bool = False,
) -> tuple[Any, Any]:
    """A model from a hub name or a folder, and its processor or tokenizer.

    It goes to a GPU if there is one, in the dtype of its files. On a CPU it is widened to F32.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = dtype or (torch.float32 if torch.device(device).type == "cpu" else "auto")
    place: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    config = transformers.AutoConfig.from_pretrained(name, **place)
    sees = hasattr(config, "vision_config")
    kind: Any = (
        transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    )
    reader: Any = transformers.AutoProcessor if sees else transformers.AutoTokenizer
    model = kind.from_pretrained(name, dtype=dtype, **place, **loading_options(config))
    model = model.to(device).eval()
    model.requested_revision = revision
    processor = reader.from_pretrained(name, **place)
    if not trust_remote_code:
        _follow_file(tokenizer_of(processor), name, revision)
    return model, processor


def _as_people_see_it(picture: Picture) -> Image.Image:
    """Upright, and on white where it is transparent."""
    if not isinstance(picture, Image.Image):
        with Image.open(picture) as opened:
            return _as_people_see_it(opened)
    upright = ImageOps.exif_transpose(picture)
    if upright.mode == "I;16":  # converting would clip its values, not scale them
        upright = upright.point(lambda value: value / 256)
    upright = upright.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def generate(
    model: Any,
    processor: Any,
    question: str,
    image: Picture | Sequence[Picture] | None = None,
    *,
    system: str | None = None,
    max_new_tokens: int = 128,
    raw: bool = False,
    thinking: bool = False,
    image_splitting: bool | None = None,
    max_image_pixels: int | None = None,
    **options: Any,
) -> list[int]:
    """The answer's tokens, with the stop token if it reached one.

    The keywords are `mlp-cache run`'s flags, and `handle.prompt` has a table's own. Any others go
    to `model.generate`. Decoding is greedy unless they say otherwise.
    """
    given = [image] if isinstance(image, str | os.PathLike | Image.Image) else image or []
    if given and (raw or not hasattr(processor, "image_processor")):
        raise MlpCacheError("an image needs a model that sees, and a conversation; leave it out")
    settings: dict[str, Any] = {"images": list(map(_as_people_see_it, given))} if given else {}
    if given and image_splitting is not None:
        settings["do_image_splitting"] = image_splitting
    # Only where a size is an area, as Qwen's is.
    least = processor.image_processor.size.get("shortest_edge") if given else None
    if least is not None and max_image_pixels is not None:
        least = min(least, max_image_pixels)
        settings["size"] = {"shortest_edge": least, "longest_edge": max_image_pixels}
    text, stops = question, stop_tokens(model, processor)
    if not raw:
        contents = {} if system is None else {"system": system.encode()}
        contents["user"] = IMAGE_MARK * len(given) + question.encode()
        chat = Chat(processor)
        rendered = chat.render([message(*turn) for turn in contents.items()], True, thinking)
        processor, text, stops = rendered.reader, rendered.text(), stops + chat.end_of_turn
    inputs = processor(text=text, add_special_tokens=raw, return_tensors="pt", **settings)
    if max_new_tokens == 0:
        return []
    options = GREEDY | {"eos_token_id": stops or None} | options
    whole = model.generate(**inputs.to(model.device), max_new_tokens=max_new_tokens, **options)
    tokens: list[int] = whole[0, inputs["input_ids"].shape[1] :].tolist()
    return tokens
