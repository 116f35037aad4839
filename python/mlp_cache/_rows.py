"""Tells what each row of a forward pass is, from the arguments of the model's `forward`."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from ._bridge import KIND_GENERATED, KIND_IMAGE, KIND_PROMPT

PADDING = -1


def telling_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The cache is known by its kind, since its name differs among models and releases."""
    names = ("input_ids", "inputs_embeds", "attention_mask")
    found = {name: given[name] for name in names if given.get(name) is not None}
    caches = [value for value in given.values() if isinstance(value, Cache)]
    return found | {"cache": caches[0]} if caches else found


def stop_tokens(model: Any, processor: Any = None) -> list[int]:
    """Qwen3.5's config names only the end of a text, and its tokenizer the end of a turn."""
    found = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    stops = [] if found is None else [found] if isinstance(found, int) else list(found)
    end = getattr(getattr(processor, "tokenizer", processor), "eos_token_id", None)
    lacks_end = model.config.model_type.startswith("qwen3_5") and end not in stops
    return [*stops, end] if lacks_end and end is not None else stops


def _real_tokens(mask: Any, end: int) -> Tensor | None:
    """[batch, end], or None if the mask does not tell."""
    if isinstance(mask, dict):
        mask = mask.get("full_attention")
    if not isinstance(mask, Tensor) or mask.shape[-1] < end:
        return None
    if mask.dim() == 2:
        return mask[:, :end].cpu() != 0
    # A static cache's mask is a matrix, whose last query sees all the real tokens.
    seen = mask[:, 0, -1, :end].cpu()
    return seen if seen.dtype == torch.bool else seen == 0


class RowReader:
    def __init__(self, model: Any) -> None:
        marks = [getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video")]
        self._image_tokens = torch.tensor([mark for mark in marks if mark is not None])
        self._stop_tokens = torch.tensor(stop_tokens(model))
        self._last_step: tuple[Tensor, Tensor, Tensor] | None = None

    def _finished(self, tokens: Tensor) -> Tensor:
        """In a batch, a sequence that has ended is fed its stop token, and then one filler again
        and again, which the mask does not hide."""
        finished = stops = torch.isin(tokens, self._stop_tokens)
        if self._last_step is not None and len(self._last_step[0]) == len(tokens):
            last_tokens, last_stops, last_finished = self._last_step
            finished = stops | last_stops | (last_finished & (tokens == last_tokens))
        self._last_step = tokens, stops, finished
        return finished

    def read(self, arguments: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """Each row's position, or PADDING, and its kind."""
        tokens = arguments.get("input_ids")
        rows: Any = arguments.get("inputs_embeds", tokens)
        batch, length = rows.shape[:2]
        tokens = tokens.cpu() if tokens is not None and tokens.shape == (batch, length) else None
        cache = arguments.get("cache")
        past = 0 if cache is None else int(cache.get_seq_length())
        real = _real_tokens(arguments.get("attention_mask"), past + length)
        if real is None:
            real = torch.ones(1, past + length, dtype=torch.bool)
        positions = (real.cumsum(1) * real - 1)[:, past:].expand(batch, length).contiguous()
        is_decoding = past > 0 and length == 1
        kind = KIND_GENERATED if is_decoding else KIND_PROMPT
        kinds = torch.full((batch, length), kind, dtype=torch.uint8)
        if not is_decoding:
            self._last_step = None
        if tokens is not None and not is_decoding:
            kinds[torch.isin(tokens, self._image_tokens)] = KIND_IMAGE
        elif tokens is not None and batch > 1:
            positions[self._finished(tokens[:, 0])] = PADDING
        return positions, kinds
