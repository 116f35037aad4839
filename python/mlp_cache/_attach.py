"""Puts a table in front of the MLPs of a Transformers model."""

from . import _extra  # noqa: F401

# isort: split
import functools
import inspect
import json
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from ctypes import c_void_p
from typing import Any

import torch
from torch import Tensor, nn

from . import _bridge, _identity
from ._arithmetic import NORM_SETTING
from ._decoder import Decoder, Run, layer_list, on_host, replace_forward
from ._errors import MlpCacheError
from ._lookups import Lookups, lookups_for
from ._rows import RowReader, telling_arguments

_ATTACHED: weakref.WeakSet[nn.Module] = weakref.WeakSet()


class Handle:
    """A table in use, from `attach`. Leaving its `with` block, or `detach`, restores the model."""

    def __init__(self, model: Any, table: c_void_p, undo: ExitStack, audits: bool) -> None:
        self._table, self._undo = table, undo
        self._lock = threading.RLock()  # a pass's rows are state of the table's
        self._arguments: dict[str, Any] = {}
        self._rows: Tensor | None = (
            None  # for the rows that the MLP must run on; None between passes
        )
        self._work = _bridge.Work()
        self._audited: tuple[Tensor, Tensor, Tensor] | None = None
        self._lookups: dict[torch.device, Lookups] = {}
        self._final: dict[str, Any] | None = None
        described = self._describe()
        self.table: str = described["table"]
        self.layers: list[int] = described["layers"]
        #: The settings that the table was built with, as keywords of `models.generate`.
        self.prompt: dict[str, Any] = {
            key: value for key, value in described["prompt"].items() if key != "chat_template"
        }
        # An older table stands in for the MLP alone.
        decoder = Decoder(model, f"{NORM_SETTING}=" in (described["model"].get("arithmetic") or ""))
        self._check(model, decoder)
        self._reader = RowReader(model)
        for module in decoder.path:
            names = list(inspect.signature(module.forward).parameters)
            is_innermost = module is decoder.path[-1]
            replace_forward(undo, module, functools.partial(self._enter, names, is_innermost))
        for layer in self.layers:
            decoder.mlp(layer).intercept(undo, functools.partial(self._answer, layer))
            if audits:
                decoder.mlp(layer).watch_states(undo, functools.partial(self._audit, layer))

    def _check(self, model: Any, decoder: Decoder) -> None:
        if decoder.path[-1] in _ATTACHED:
            raise MlpCacheError("this model has a table already; detach that first")
        built = self._describe()["model"]["fingerprint"].encode()
        identity = _identity.in_memory(model)
        if built not in (identity.fingerprint, *identity.without_tower):
            identity = _identity.in_files(model) or identity
        if built in identity.without_tower:
            identity = identity._replace(fingerprint=built)
        _bridge.check_model(self._table, _identity.description(model, decoder, identity))
        _ATTACHED.add(decoder.path[-1])
        self._undo.callback(_ATTACHED.discard, decoder.path[-1])

    def _enter(
        self,
        names: list[str],
        is_innermost: bool,
        former: Callable[..., Any],
        /,
        *positional: Any,
        **named: Any,
    ) -> Any:
        """An outer module may keep the tokens to itself, or change the mask's form."""
        given = dict(zip(names, positional, strict=False)) | named
        with self._lock:
            outer = self._arguments
            self._arguments = telling_arguments(given) | outer
            try:
                if is_innermost and self._final is None:
                    self._begin_pass()
                return former(*positional, **named)
            finally:
                self._arguments, self._rows, self._audited = outer, None, None

    def _begin_pass(self) -> None:
        if "input_ids" not in self._arguments and "inputs_embeds" not in self._arguments:
            return  # the model has its own words for that
        with torch.device("cpu"):
            positions, kinds = self._reader.read(self._arguments)
            _bridge.begin(self._table, positions.data_ptr(), kinds.data_ptr(), kinds.numel())
            self._rows = torch.empty(kinds.numel(), dtype=torch.int64)
        self._work.rows = self._rows.data_ptr()

    def _lookups_on(self, device: torch.device) -> Lookups:
        if device not in self._lookups:
            self._lookups[device] = lookups_for(self._table, device)
            self._undo.callback(self._lookups[device].close)
        return self._lookups[device]

    def _answer(self, layer: int, inputs: Tensor, run: Run) -> Tensor:
        rows = inputs.flatten(0, -2)
        if self._rows is None or len(self._rows) != len(rows):
            return run(inputs)
        predicted = self._lookups_on(rows.device).look_up(layer, rows, self._work)
        missed, audited = self._work.missed, self._work.audited
        if missed == len(rows):
            return run(inputs)
        outputs = predicted.to(rows)
        if missed + audited > 0:
            chosen = self._rows[: missed + audited].to(rows.device, copy=True)
            actual = run(rows[chosen].unsqueeze(0))[0]
            if audited > 0:
                hits = chosen[missed:].cpu()
                self._audited = hits, on_host(predicted[hits]), on_host(actual[missed:])
            outputs[chosen[:missed]] = actual[:missed].to(outputs.dtype)
        return outputs.view(inputs.shape)

    def _audit(self, layer: int, states: Tensor) -> None:
        if self._audited is not None:
            (hits, predicted, actual), self._audited = self._audited, None
            arrays = predicted, actual, on_host(states[hits])
            addresses = (array.data_ptr() for array in arrays)
            _bridge.audit(self._table, layer, hits.data_ptr(), len(hits), *addresses)

    def _describe(self, is_last: bool = False) -> dict[str, Any]:
        """A warning may be an exception, so the last figures are kept before it."""
        if self._final is not None:
            return self._final
        text = _bridge.describe(self._table)
        described: dict[str, Any] = {"stats": {}} if text is None else json.loads(text)
        self._final = described if is_last else None
        if text is None:
            raise MemoryError
        for note in described["notes"]:
            warnings.warn(note, stacklevel=3)
        return described

    def stats(self) -> dict[str, Any]:
        """`calls`, `hits` and `hit_rate` so far, under `combined`, `prompt`, `generated`, `vision`
        and `other`; and with an audit, `audit`. Every layer's calls count, and no padding does."""
        with self._lock:
            return dict(self._describe()["stats"])

    def detach(self) -> None:
        """Restores the model and closes the table. `stats` keeps its last figures."""
        with self._lock, self._undo:
            self._describe(is_last=True)

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()


def attach(
    model: nn.Module,
    cache: str | os.PathLike[str],
    table: str | None = None,
    *,
    layers: Iterable[int] | str | None = None,
    audit: float = 0,
) -> Handle:
    """Has a table answer the model's MLP calls where it can. The MLP runs on the other rows.

    `table` names one of the cache's table sets, if it has several. `layers`, such as [2, 5] or
    "2,4-29", replaces those that the table enables, and voids its certificate.
    `audit` is the share of hits to recheck against the MLP.
    A model with other weights than the table's, or a config that changes their arithmetic, raises
    WrongModelError.
    """
    if not 0 <= audit <= 1:
        raise MlpCacheError(f"audit={audit}: give a share from 0 to 1")
    opened = c_void_p()
    _bridge.open_table(
        os.fsencode(cache),
        None if table is None else table.encode(),
        None if layers is None else layer_list(layers).encode(),
        audit,
        torch.get_num_threads(),
        opened,
    )
    undo = ExitStack()
    undo.callback(_bridge.close_table, opened)
    try:
        return Handle(model, opened, undo, audit > 0)
    except BaseException:
        undo.close()
        raise
