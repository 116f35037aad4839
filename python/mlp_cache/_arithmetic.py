"""The settings that change what a model computes with its weights, as the engine spells them."""

import inspect
import re
from collections.abc import Iterator
from ctypes import c_float
from typing import Any
from urllib.parse import quote

import transformers

# For training, decoding or speed alone; sizes, which the weights show; and whatever names a file.
IDLE = re.compile(
    "drop|init|loss|jitter|summary_|output_|checkpoint|pretraining_tp|upcast|dtype|cache|kernels"
    "|chunk_size|_implementation|logits_to_keep|token_id|token_index|tie_word|vocab_size|n_inner"
    "|head_dim|position_embeddings|n_positions|path|file|^_|_config$"
)
SAME_FUNCTIONS = {"swish": "silu", "gelu_new": "gelu_pytorch_tanh"}
# What Transformers takes where rope_parameters lacks it.
ROPE_DEFAULTS: dict[str, dict[str, Any]] = {
    "yarn": {"beta_fast": 32, "beta_slow": 1, "truncate": True}
    | dict.fromkeys(["attention_factor", "mscale", "mscale_all_dim"]),
    "longrope": dict.fromkeys(["attention_factor", "factor"]),
}
ORIGINAL = "original_max_position_embeddings"
CONVERTED_TYPES = ("mlp_cache_gdn", "allgdn")  # the second is version 1's
CONVERTED_KEYS = re.compile(
    "rms_norm_eps|num_.*_heads|linear_.*|rotary_frequencies|engram|exact_memory"
)
NORM_SETTING = "mlp_includes_norm"


def includes_norm(config: Any) -> bool:
    """Whether the engine takes the norm after each of this decoder's MLPs for a part of it."""
    return bool(config.model_type == "gemma3_text")


def _declared(kind: type) -> set[str]:
    """Any tool may add keys of its own to a config, and no model reads those."""
    parameters = (inspect.signature(each).parameters for each in kind.__mro__[:-1])
    return set(getattr(kind, "__dataclass_fields__", ())).union(*parameters)


def _rope(parameters: dict[str, Any], config: Any) -> dict[str, Any]:
    if "rope_type" not in parameters:  # one set for each type of layer
        return {name: _rope(each, config) for name, each in parameters.items() if each}
    kind = parameters["rope_type"]
    usual = {"partial_rotary_factor": 1} | ROPE_DEFAULTS.get(kind, {})
    if config.model_type == "qwen3_5_text":
        usual["mrope_section"] = [11, 11, 10]
    if kind in ("dynamic", "longrope"):
        usual["max_position_embeddings"] = config.max_position_embeddings
    given = {key: value for key, value in parameters.items() if key != "type"}
    if kind in ROPE_DEFAULTS and parameters is config.rope_parameters and hasattr(config, ORIGINAL):
        given[ORIGINAL] = getattr(config, ORIGINAL)  # as Transformers does once it builds the model
    return usual | given


def _settings(config: Any) -> dict[str, Any]:
    if config.model_type in CONVERTED_TYPES:
        base = transformers.AutoConfig.for_model(**config.to_dict()["base_config"])
        own = {key: value for key, value in vars(config).items() if CONVERTED_KEYS.fullmatch(key)}
        return _settings(base.get_text_config(decoder=True)) | own
    names = _declared(type(config)) - _declared(transformers.PretrainedConfig)
    settings = {
        name: getattr(config, name)
        for name in sorted(names - {"rope_parameters", "rope_scaling", "rope_theta"})
        if hasattr(config, name) and not IDLE.search(name)
    }
    rope = _rope(getattr(config, "rope_parameters", None) or {}, config)
    if includes_norm(config):
        settings[NORM_SETTING] = True
    return {"model_type": type(config).model_type, "rope_parameters": rope} | settings


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_spelled, value))
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, int | float):
        return f"{value:.0f}" if float(value).is_integer() else f"{c_float(value).value:.7g}"
    return quote(SAME_FUNCTIONS.get(value, value), safe="") if isinstance(value, str) else ""


def _entries(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _entries(f"{name}.{quote(str(key))}".lstrip("."), each)
    else:
        yield f"{name}={_spelled(value)}"


def arithmetic(config: Any) -> str:
    settings = _settings(config.get_text_config(decoder=True))
    if isinstance(tower := getattr(config, "vision_config", None), transformers.PretrainedConfig):
        settings["vision_config"] = _settings(tower)
    return " ".join(_entries("", settings))
