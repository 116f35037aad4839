"""Lookups for tensors on the host or on a GPU. Each gives its predictions, and fills in the rows
that the MLP must run on."""

import warnings
from ctypes import c_void_p

import torch
from torch import Tensor

from . import _bridge
from ._decoder import on_host


class HostLookups:
    def __init__(self, table: c_void_p) -> None:
        self._table = table

    def look_up(self, layer: int, rows: Tensor, work: _bridge.Work) -> Tensor:
        inputs = on_host(rows)
        outputs = torch.empty_like(inputs)
        _bridge.look_up(self._table, layer, inputs.data_ptr(), outputs.data_ptr(), work)
        return outputs

    def close(self) -> None:
        pass


class CudaLookups:
    """On PyTorch's current stream. The host waits for each, to learn whether the MLP must run."""

    def __init__(self, table: c_void_p, device: torch.device) -> None:
        self._table, self._device, self._copy = table, device, c_void_p()
        self._modalities = self._modalities_there = torch.empty(0, dtype=torch.int32)
        with torch.cuda.device(device):
            # The model's states need the other half.
            room = torch.cuda.mem_get_info()[0] // 2
            _bridge.cuda_create(_bridge.table_of(table), room, self._copy)

    def _hits(self, layer: int, inputs: Tensor, modalities: Tensor, outputs: Tensor) -> Tensor:
        if not torch.equal(modalities, self._modalities):
            self._modalities, self._modalities_there = modalities, modalities.to(self._device)
        count = len(inputs)
        size = _bridge.cuda_workspace_bytes(self._copy, count)
        workspace = inputs.new_empty(size, dtype=torch.uint8)
        hits = inputs.new_empty(count, dtype=torch.bool)
        with torch.cuda.device(self._device):
            _bridge.cuda_look_up(
                self._copy,
                workspace.data_ptr(),
                size,
                layer,
                inputs.data_ptr(),
                self._modalities_there.data_ptr(),
                count,
                outputs.data_ptr(),
                hits.data_ptr(),
                torch.cuda.current_stream().cuda_stream,
            )
        return hits.cpu()

    def look_up(self, layer: int, rows: Tensor, work: _bridge.Work) -> Tensor:
        modalities = torch.empty(len(rows), dtype=torch.int32, device="cpu")
        if not _bridge.choose(self._table, layer, modalities.data_ptr()):
            _bridge.settle(self._table, layer, None, work)
            return rows
        inputs = rows.detach().float().contiguous()
        outputs = torch.empty_like(inputs)
        hits = self._hits(layer, inputs, modalities, outputs)
        _bridge.settle(self._table, layer, hits.data_ptr(), work)
        return outputs

    def close(self) -> None:
        with torch.cuda.device(self._device):
            _bridge.cuda_free(self._copy)


Lookups = HostLookups | CudaLookups


def lookups_for(table: c_void_p, device: torch.device) -> Lookups:
    if device.type == "cuda":
        try:
            return CudaLookups(table, device)
        except (RuntimeError, MemoryError) as error:
            warnings.warn(f"rows will be copied to the host for lookups: {error}", stacklevel=2)
    return HostLookups(table)
