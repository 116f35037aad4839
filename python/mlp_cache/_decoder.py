"""Finds the layers and MLPs of a Transformers model, and stands in for their `forward`."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from ._arithmetic import includes_norm
from ._errors import MlpCacheError

MLP_NAMES = ("mlp", "feed_forward", "feedforward", "ffn", "block_sparse_moe")
INLINE_NAMES = ("fc1", "activation_fn", "fc2")  # OPT and its kin have no module for the whole
LATER_NORM_NAMES = ("post_feedforward_layernorm", "post_mlp_layernorm")
OTHER_TOWERS = re.compile("vision|visual|audio|encoder|connector|mtp")

Run = Callable[[Tensor], Tensor]


def replace_forward(undo: ExitStack, module: nn.Module, wrapper: Callable[..., Any]) -> None:
    """Until `undo` is closed. `wrapper` takes the former `forward` first."""
    former = module.forward
    if "forward" in vars(module):
        undo.callback(setattr, module, "forward", former)
    else:
        undo.callback(delattr, module, "forward")
    # Transformers reads the signature, to learn which arguments a model takes.
    module.forward = functools.wraps(former)(functools.partial(wrapper, former))


def on_host(rows: Tensor) -> Tensor:
    """As the C library takes them."""
    return rows.detach().to("cpu", torch.float32).contiguous()


def layer_list(layers: Iterable[int] | str) -> str:
    return layers if isinstance(layers, str) else ",".join(map(str, layers)) or "none"


def _child(module: nn.Module, names: Iterable[str]) -> nn.Module | None:
    children = dict(module.named_children())
    return next((children[name] for name in names if name in children), None)


class Mlp:
    """One layer's MLP, as a function from rows to rows."""

    def __init__(self, layer: nn.Module, parts: list[nn.Module]) -> None:
        self.layer, self.parts = layer, parts
        self.parameters = list(inspect.signature(parts[0].forward).parameters)
        self.further_outputs: int | None = None  # such as a router's scores; known once it has run

    @staticmethod
    def of(layer: nn.Module, with_norm: bool) -> "Mlp | None":
        if (whole := _child(layer, MLP_NAMES)) is not None:
            norm = _child(layer, LATER_NORM_NAMES) if with_norm else None
            return Mlp(layer, [whole] if norm is None else [whole, norm])
        parts = [part for name in INLINE_NAMES if (part := _child(layer, [name])) is not None]
        return Mlp(layer, parts) if len(parts) == len(INLINE_NAMES) else None

    def intercept(self, undo: ExitStack, answer: Callable[[Tensor, Run], Tensor]) -> None:
        """`answer` gets the inputs and the real MLP, and gives the outputs."""
        first, *rest = [part.forward for part in self.parts]
        adds_residual = "residual" in self.parameters

        def run(rows: Tensor) -> Tensor:
            result = first(rows, torch.zeros_like(rows)) if adds_residual else first(rows)
            self.further_outputs = len(result) - 1 if isinstance(result, tuple) else 0
            outputs: Tensor = result[0] if isinstance(result, tuple) else result
            for step in rest:
                outputs = step(outputs)
            return outputs.view(rows.shape)

        def forward(_: object, *positional: Any, **named: Any) -> Any:
            named.update(zip(self.parameters, positional, strict=False))
            inputs, residual = named.pop(self.parameters[0]), named.pop("residual", None)
            if unusable := [name for name, value in named.items() if value is not None]:
                raise MlpCacheError(
                    f"{type(self.parts[0]).__name__} also depends on {unusable[0]}, so no table "
                    "can stand in for it; choose another model"
                )
            outputs = answer(inputs, run)
            if self.further_outputs is None:
                run(inputs)
            outputs = outputs if residual is None else outputs + residual
            return (outputs, *[None] * self.further_outputs) if self.further_outputs else outputs

        replace_forward(undo, self.parts[0], forward)
        for part in self.parts[1:]:
            replace_forward(undo, part, lambda _, rows: rows)

    def watch_states(self, undo: ExitStack, take: Callable[[Tensor], None]) -> None:
        """`take` gets the rows that leave the layer, against which an error is measured.

        Where a norm follows the MLP and is no part of it, they are scaled as the MLP's output is
        to the norm's.
        """
        scales: list[Tensor] = []

        def normalise(former: Callable[..., Tensor], rows: Tensor) -> Tensor:
            normed = former(rows)
            before, after = (each.float().norm(dim=-1, keepdim=True) for each in (rows, normed))
            scales.append((before / after).nan_to_num(1, 1))
            return normed

        def forward(former: Callable[..., Any], *positional: Any, **named: Any) -> Any:
            result = former(*positional, **named)
            states = result[0] if isinstance(result, tuple | list) else result
            take((states * scales.pop() if scales else states).flatten(0, -2))
            return result

        if (norm := _child(self.layer, LATER_NORM_NAMES)) is not None and norm not in self.parts:
            replace_forward(undo, norm, normalise)
        replace_forward(undo, self.layer, forward)


class Decoder:
    """The language model within a model."""

    def __init__(self, model: Any, may_include_norms: bool = True) -> None:
        config = getattr(model, "config", None)
        if not hasattr(config, "get_text_config") or getattr(config, "is_encoder_decoder", False):
            raise MlpCacheError(f"{type(model).__name__}: is not a Transformers decoder; give one")
        self.config = model.config.get_text_config(decoder=True)
        self.width: int = self.config.hidden_size
        with_norms = may_include_norms and includes_norm(self.config)
        for name, layers in model.named_modules():
            if (
                isinstance(layers, nn.ModuleList)
                and len(layers) == self.config.num_hidden_layers
                and not OTHER_TOWERS.search(name)
                and any(mlps := [Mlp.of(layer, with_norms) for layer in layers])
            ):
                break
        else:
            raise MlpCacheError(
                f"{type(model).__name__}: its layers have no MLP under a known name "
                f"({', '.join(MLP_NAMES)}, or fc1 and fc2); choose another model"
            )
        self.mlps = mlps
        steps = name.split(".")
        # From the whole model inwards, to the module that runs the layers.
        self.path: list[nn.Module] = [
            model.get_submodule(".".join(steps[:depth])) for depth in range(len(steps))
        ]

    def mlp_weights(self) -> int:
        """A row's multiply-adds in one MLP; 0 if that depends on the layer or on the row."""
        counts = set()
        for mlp in filter(None, self.mlps):
            named = [each for part in mlp.parts for each in part.named_parameters()]
            has_experts = any("expert" in name for name, _ in named)
            counts.add(0 if has_experts else sum(w.numel() for _, w in named if w.ndim == 2))
        return counts.pop() if len(counts) == 1 else 0

    def mlp(self, layer: int) -> Mlp:
        if (found := self.mlps[layer]) is None:
            having = layer_list(index for index, mlp in enumerate(self.mlps) if mlp)
            raise MlpCacheError(f"layer {layer} has no MLP; choose layers from {having}")
        return found
