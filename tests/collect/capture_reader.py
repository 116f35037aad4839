"""Runs collect, and reads a capture as docs/formats describes it."""

import itertools
import json
from typing import NamedTuple

import h5py
import hdf5plugin  # noqa: F401 (registers the zstd filter)
import numpy as np
import torch
from engine_support import id_lines
from numpy_reader import sequence_key, split_of
from safetensors.numpy import load_file

PROMPT, GENERATED = 0, 1
DATASETS = ("x", "y", "state_energy")


def split_of_sequence(values):
    return split_of(sequence_key(values))


def file_bytes(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Document(NamedTuple):
    tokens: list
    kinds: list
    key: int
    split: int
    copies: int


class Capture:
    """Its rows are sorted by document and position."""

    def __init__(self, folder, report):
        self.folder = folder
        self.report = report
        self.description = json.loads((folder / "capture.json").read_text())
        arrays = load_file(folder / "documents.safetensors")
        ends = np.cumsum(arrays["length"])[:-1]
        columns = [np.split(arrays[name], ends) for name in ("token", "kind")]
        columns += [arrays[name] for name in ("key", "split", "copies")]
        self.documents = [
            Document(*(field.tolist() for field in fields)) for fields in zip(*columns, strict=True)
        ]
        rows = load_file(folder / "rows.safetensors")
        self.order = np.lexsort((rows["position"], rows["document"]))
        document, position, self.kinds = (
            rows[name][self.order].tolist() for name in ("document", "position", "kind")
        )
        self.places = list(zip(document, position, strict=True))

    def texts(self):
        return [document.tokens for document in self.documents]

    def layer(self, number):
        with h5py.File(self.folder / f"layer_{number:02}.h5") as file:
            return {name: file[name][:][self.order] for name in DATASETS}


class Collector:
    """Each call writes a new capture beside the last."""

    def __init__(self, cli, model_folder, parent):
        self.cli = cli
        self.model_folder = model_folder
        self.outputs = (parent / f"capture_{number}" for number in itertools.count())

    def __call__(self, *flags, **options):
        output = next(self.outputs)
        report = self.cli.json("collect", "-m", self.model_folder, "-o", output, *flags, **options)
        return Capture(output, report)

    def of_ids(self, prompts, *flags, **options):
        return self("-f", "-", *flags, input=id_lines(prompts), **options)

    def refusal(self, *flags, **options):
        output = next(self.outputs)
        arguments = ["collect", "-m", self.model_folder, "-o", output, "--quiet", *flags]
        message = self.cli.refusal(*arguments, **options)
        assert not list(output.parent.glob(f"*{output.name}*"))
        return message


@torch.no_grad()
def hooked(model, tokens, number):
    """One layer's datasets for one document, from Transformers."""
    seen = {}
    layer = model.model.layers[number]
    with (
        layer.mlp.register_forward_hook(lambda _, x, y: seen.update(x=x[0], y=y)),
        layer.register_forward_hook(lambda _, __, h: seen.update(state_energy=h.square().sum(-1))),
    ):
        model(torch.tensor([tokens]))
    return {name: values[0].numpy() for name, values in seen.items()}


def assert_rows_match(capture, model, number):
    """Within BF16's rounding for x and y, and F32's for the energy."""
    oracle = [hooked(model, tokens, number) for tokens in capture.texts()]
    for name, ours in capture.layer(number).items():
        theirs = np.stack([oracle[document][name][place] for document, place in capture.places])
        assert (ours.dtype, ours.shape) == (np.float32, theirs.shape)
        if name == "state_energy":
            limit = 1e-4 * theirs
        else:
            limit = 2**-8 * np.abs(theirs) + 2e-5 * np.abs(theirs).max(-1, keepdims=True)
        assert (np.abs(ours - theirs) <= limit).all(), (name, number)
