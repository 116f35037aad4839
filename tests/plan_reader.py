"""A set's plan and calibrated weights, read with NumPy as docs/formats/plan.md specifies them."""

import json

import numpy as np
from safetensors.numpy import load_file


def transform(values):
    matrix = np.ones((1, 1))
    while len(matrix) < values.shape[-1]:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return values @ matrix


def turn(inputs, factors):
    depth = inputs.shape[-1]
    size = 1 << (depth.bit_length() - 1)
    values = inputs * factors[0]
    values[..., :size] = transform(values[..., :size])
    values *= factors[1]
    if size < depth:
        values[..., -size:] = transform(values[..., -size:])
    return values


def unpack(panel, depth, bits):
    """[16, depth]"""
    blocks = -(-depth // 64)
    scales = panel[:64].view("<f4")
    steps = panel[64 : 64 + 16 * blocks].view("i1").reshape(blocks, 16)
    lines = panel[64 + -(-blocks // 4) * 64 :].reshape(2 * blocks, bits, 64).astype(np.int64)
    spare = sum((lines[:, line] >> bits) << (line * (8 - bits)) for line in range(bits))
    others = [spare >> (quad * bits) for quad in range(8 - bits)]
    quads = np.concatenate([lines, np.stack(others, 1)], 1) & ((1 << bits) - 1)
    levels = quads.reshape(-1, 16, 4).transpose(1, 0, 2).reshape(16, -1)
    return (scales[:, None] * steps.T.repeat(64, 1) * (levels - (1 << (bits - 1))))[:, :depth]


class Plan:
    def __init__(self, cache):
        [self.path] = cache.glob("*/plan.json")
        self.content = json.loads(self.path.read_text())
        self.matrices = {matrix["name"]: matrix for matrix in self.content["matrices"]}

    def file(self, name, bits):
        return self.path.parent / f"weights/{name}.int{bits}.safetensors"

    def weights(self, name, bits):
        """[outputs, inputs], as they act on inputs that are not turned."""
        matrix, arrays = self.matrices[name], load_file(self.file(name, bits))
        depth = matrix["inputs"]
        turned = np.concatenate([unpack(panel, depth, bits) for panel in arrays["panels"]])
        return turned[: matrix["outputs"]] @ turn(np.eye(depth), arrays["factors"]).T
