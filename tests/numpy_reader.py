"""A second reader of caches, written from docs/formats/cache.md and common.md alone.

It computes in F64 and asserts every rule that those pages state, so it tests the writer too.
"""

import hashlib
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

ALIGNMENT = 64
PAYLOAD_HEADER = b"mlp-cache payload 1\n".ljust(ALIGNMENT, b"\0")
VERSIONS = {"layer": 2}
FEATURE_FLOOR = 1e-12
PER_DIRECTION = ["v_scale", "u_scale", "low", "high", "inverse_spread", "mean_along"]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def read_json(path, kind):
    content = json.loads(path.read_text())
    assert list(content)[:3] == ["format", "version", "written_by"]
    assert (content["format"], content["version"]) == (f"mlp-cache/{kind}", VERSIONS.get(kind, 1))
    return content


def layout(arrays):
    return {name: (array.dtype.str[1:], array.shape) for name, array in arrays.items()}


def router_layout(width, dimensions, regions):
    return {
        "mean": ("f4", (width,)),
        "projection": ("i1", (dimensions, width)),
        "projection_scale": ("f4", (dimensions,)),
        "centroid": ("i1", (regions, dimensions)),
        "centroid_scale": ("f4", (regions,)),
        "centroid_energy": ("f4", (regions,)),
    }


def control_layout(regions, directions, part="other"):
    """In the order of the hash."""
    arrays = {
        "offset": ("u8", (regions,)),
        "crc32": ("u4", (regions,)),
        "screen_weights": ("f4", (2,)),
        "screen_bias": ("f4", (regions,)),
        "screen_threshold": ("f4", (1,)),
        "gate_weights": ("f4", (10,)),
        "gate_bias": ("f4", (regions,)),
        "gate_threshold": ("f4", (1,)),
        "rank": ("u4", (regions,)),
        "rows": ("u4", (regions,)),
        "mean_energy": ("f4", (regions,)),
    } | dict.fromkeys(PER_DIRECTION, ("f4", (directions,)))
    return {f"{part}_{name}": kind for name, kind in arrays.items()}


def scaled(matrix, scale):
    return matrix.astype(np.float64) * scale[:, None]


def widen(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def directions_bytes(width, wide_rank, rank):
    wide = min(wide_rank, rank)
    return wide * width + (rank - wide) * -(-width // 32) * 16


def read_directions(values, width, wide_rank, rank):
    """From INT8 bytes."""
    wide = min(wide_rank, rank)
    blocks = values[wide * width : directions_bytes(width, wide_rank, rank)].reshape(-1, 16)
    narrow = np.hstack([blocks << 4 >> 4, blocks >> 4]).reshape(rank - wide, -(-width // 32) * 32)
    assert not narrow[:, width:].any()
    return np.vstack([values[: wide * width].reshape(wide, width), narrow[:, :width]])


@dataclass
class Answers:
    hit: np.ndarray
    outputs: np.ndarray  # NaN where a row misses
    margin: np.ndarray  # how far the row is from the nearest boundary that it met
    region: np.ndarray
    multiply_adds: np.ndarray


class Layer:
    """Its part for one router. The Other part holds the Vision one as `vision`, if there is one."""

    def __init__(self, cache, name, layer, manifest_sha256, gate_shift, part="other"):
        self.gate_shift, self.part = gate_shift, part
        self.folder = cache / name / f"layer_{layer:02}"
        assert sha256((self.folder / "manifest.json").read_bytes()) == manifest_sha256
        self.manifest = read_json(self.folder / "manifest.json", "layer")
        assert self.manifest["layer"] == layer
        self.width = self.manifest["width"]
        self.wide_rank = self.manifest[part]["wide_rank"]
        self._read_router(cache / "routers" / self.folder.name / f"{part}.safetensors")
        self._read_control()
        self._read_payload()
        self.tau = self.manifest[part].get("tau", self.manifest["tau"])
        if part == "other" and "vision" in self.manifest:
            self.vision = Layer(cache, name, layer, manifest_sha256, gate_shift, "vision")

    def _read_router(self, path):
        record = self.manifest[self.part]
        assert sha256(path.read_bytes()) == record["router_sha256"]
        router = load_file(path)
        dimensions = len(router["projection"])
        assert dimensions <= self.width
        assert layout(router) == router_layout(self.width, dimensions, record["regions"])
        self.mean = router["mean"].astype(np.float64)
        self.projection = scaled(router["projection"], router["projection_scale"])
        self.centroid = scaled(router["centroid"], router["centroid_scale"])
        self.centroid_energy = router["centroid_energy"]
        np.testing.assert_allclose(self.centroid_energy, (self.centroid**2).sum(1), rtol=1e-5)

    def _read_control(self):
        record = self.manifest[self.part]
        with np.load(self.folder / "control.npz") as archive:
            arrays = dict(archive)
        expected = {}
        for part in "other", "vision":
            if stored := self.manifest.get(part):
                expected |= control_layout(stored["regions"], stored["directions"], part)
        if self.manifest["partial_price"] > 0:
            regions = self.manifest["other"]["regions"]
            expected["anchor"] = ("u2", (regions, self.width))
            expected |= dict.fromkeys(["anchor_reach", "anchor_gain"], ("f4", (regions,)))
        assert layout(arrays) == expected
        assert all(np.isfinite(array).all() for array in arrays.values())
        values = b"".join(arrays[name].tobytes() for name in expected)
        assert sha256(values) == self.manifest["control_arrays_sha256"]
        self.control = {name.removeprefix(f"{self.part}_"): array for name, array in arrays.items()}
        self.ranks = self.control["rank"].astype(int)
        assert self.ranks.sum() == record["directions"] and self.ranks.max() <= self.width
        assert np.count_nonzero(self.ranks) == record["predictors"]

    def _read_payload(self):
        payload = (self.folder / "payload.bin").read_bytes()
        assert len(payload) == self.manifest["payload_bytes"]
        assert sha256(payload) == self.manifest["payload_sha256"]
        assert payload.startswith(PAYLOAD_HEADER)
        self.predictors = {int(k): self._read_record(payload, k) for k in self.ranks.nonzero()[0]}

    def record_span(self, region):
        half = 4 * self.width + directions_bytes(self.width, self.wide_rank, self.ranks[region])
        start = int(self.control["offset"][region])
        return start, start + 2 * int(half + -half % ALIGNMENT)

    def _read_record(self, payload, region):
        start, end = self.record_span(region)
        assert start % ALIGNMENT == 0 and ALIGNMENT <= start < end <= len(payload)
        assert zlib.crc32(payload[start:end]) == self.control["crc32"][region]
        rank, first = self.ranks[region], self.ranks[:region].sum()
        predictor = {name: self.control[name][first : first + rank] for name in PER_DIRECTION}
        middle = (start + end) // 2
        for half, vector, matrix in (payload[start:middle], *"cv"), (payload[middle:end], *"bu"):
            rest = np.frombuffer(half, "i1", offset=4 * self.width)
            assert not rest[directions_bytes(self.width, self.wide_rank, rank) :].any()
            rows = read_directions(rest, self.width, self.wide_rank, rank)
            predictor[vector] = np.frombuffer(half, "<f4", self.width).astype(np.float64)
            predictor[matrix] = scaled(rows, predictor[f"{matrix}_scale"])
        b = predictor["b"]
        np.testing.assert_allclose(self.control["mean_energy"][region], b @ b, rtol=1e-4)
        np.testing.assert_allclose(predictor["mean_along"], predictor["u"] @ b, atol=1e-4 * (b @ b))
        return predictor

    def _slack(self, region, x, energy, q, z):
        predictor, control, rank = self.predictors[region], self.control, self.ranks[region]
        s = (z * predictor["inverse_spread"]) ** 2
        features = np.broadcast_arrays(
            ((q - self.centroid[region]) ** 2).sum(1),
            np.maximum(energy - (q**2).sum(1), 0.01 * energy),
            ((x - predictor["c"]) ** 2).sum(1),
            s.mean(1),
            s[:, rank // 2 :].mean(1),
            s[:, :4].mean(1),
            control["mean_energy"][region] + 2 * z @ predictor["mean_along"] + (z**2).sum(1),
            (z**2).sum(1),
            control["rows"][region],
            rank,
        )
        logarithms = np.log(np.maximum(np.stack(features), FEATURE_FLOOR))
        screen = control["screen_bias"][region] + control["screen_weights"] @ logarithms[:2]
        gate = control["gate_bias"][region] + control["gate_weights"] @ logarithms
        return control["screen_threshold"] - screen, control[
            "gate_threshold"
        ] + self.gate_shift - gate

    def lookup(self, inputs):
        x = np.asarray(inputs, np.float64)
        energy = ((x - self.mean) ** 2).sum(1)
        finite = energy <= np.finfo(np.float32).max
        q = np.where(finite[:, None], x - self.mean, 0) @ self.projection.T
        scores = q @ self.centroid.T - self.centroid_energy / 2
        region = np.where(finite, scores.argmax(1), -1)
        leads = np.diff(np.sort(scores, 1), prepend=-np.inf)[:, -1]
        margin = np.where(finite, leads, np.inf)

        hit, outputs = np.zeros(len(x), bool), np.full(x.shape, np.nan)
        work = np.full(len(x), self.projection.size + self.centroid.size)
        for k in self.predictors.keys() & set(region.tolist()):
            rows, predictor = np.flatnonzero(region == k), self.predictors[k]
            z = (x[rows] - predictor["c"]) @ predictor["v"].T
            room = np.minimum(z - predictor["low"], predictor["high"] - z)
            screen, gate = self._slack(k, x[rows], energy[rows], q[rows], z)
            slack = np.minimum(
                (room * predictor["inverse_spread"]).min(1), np.minimum(screen, gate)
            )
            work[rows] += predictor["v"].size * (1 * (screen >= 0) + (slack >= 0))
            hit[rows] = slack >= 0
            margin[rows] = np.minimum(margin[rows], abs(slack))
            outputs[rows[slack >= 0]] = predictor["b"] + z[slack >= 0] @ predictor["u"]
        return Answers(hit, outputs, margin, region, work)

    def partial_hit(self, region, x, residual, mlp, familiarity):
        """Its output and the share of the work that it saves; or None. `mlp` is a gated one's
        three matrices."""
        price, control = self.manifest["partial_price"], self.control
        if price == 0:
            return None
        anchor, (gate, up, down) = widen(control["anchor"][region]), mlp

        def drop(values, share, gain):
            least = familiarity * price * share / len(values) * (residual @ residual) / gain
            return np.where(values**2 < least, 0, values), np.mean(values**2 < least)

        def activate(gates, ups):
            return gates / (1 + np.exp(-gates)) * ups

        if ((x - anchor) ** 2).sum() >= control["anchor_reach"][region]:
            return None
        offset, inputs_dropped = drop(x - anchor, 2 / 3, control["anchor_gain"][region])
        if inputs_dropped < 0.08:
            return None
        bits = np.float32([gate @ anchor, up @ anchor]).view(np.uint32)
        hidden = widen((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
        neurons = activate(hidden[0] + gate @ offset, hidden[1] + up @ offset)
        signs = [(-1) ** index.bit_count() for index in range(len(neurons))]
        gain = ((down @ signs) ** 2).sum() / len(neurons)
        change, neurons_dropped = drop(neurons - activate(*hidden), 1 / 3, gain)
        return down @ (activate(*hidden) + change), (2 * inputs_dropped + neurons_dropped) / 3


class Table:
    """One table set of a cache; without a name, the only one there is."""

    def __init__(self, cache, name=None):
        cache = Path(cache)
        (path,) = (cache / "configs").glob(f"{name or '*'}.json")
        self.config = read_json(path, "table")
        self.layers = {
            entry["layer"]: Layer(
                cache, path.stem, entry["layer"], entry["sha256"], self.config["gate_shift"]
            )
            for entry in self.config["manifests"]
        }
        self.documents = load_file(cache / path.stem / "documents.safetensors")


def fingerprint(tensors):
    """Of a model, from its NumPy tensors by name."""
    whole = hashlib.sha256()
    for name in sorted(tensors, key=str.encode):
        halves = np.ascontiguousarray(tensors[name], "<f4").reshape(-1).view("<u2").reshape(-1, 2)
        part = hashlib.sha256()
        for start in range(0, len(halves), 4096):
            low, high = halves[start : start + 4096].T
            part.update(high.tobytes() + (b"\1" + low.tobytes() if low.any() else b"\0"))
        shape = np.array(tensors[name].shape, "<u8").tobytes()
        whole.update(name.encode() + b"\0" + shape + part.hexdigest().encode())
    return whole.hexdigest()


def sequence_key(values):
    key, modulus = 0, 2**64
    for value in values:
        z = ((key ^ value) + 0x9E3779B97F4A7C15) % modulus
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % modulus
        z = (z ^ z >> 27) * 0x94D049BB133111EB % modulus
        key = z ^ z >> 31
    return key


def split_of(key):
    return sum(key % 100 >= limit for limit in (75, 87, 95))
