"""Fits, packs and replays one made-up layer of a large model's shape, with time and peak memory.

The rows come from a seeded mixture of low-rank affine maps. Each row picks one of the components,
evenly, and a Gaussian z of the maps' rank and of energy 1:

    x = c + Vᵀz + noise     ‖c‖² = 4, and the noise has an energy of 0.01 over the whole width
    y = b + Uᵀz + noise     ‖b‖² = 1, and the noise has an energy of 0.001
    h = 2x + y

Each component has its own random c, b, U and V. All of z's directions matter equally, so a
predictor hits only at nearly the full rank, and only if its region has more rows than that. The
stages are told none of this, and run with their default regions and rank. They cut a component
into several regions, so the table is larger than the mixture needs. It measures scale, and says
nothing of a real model's hit rate.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Floats = NDArray[np.float32]

DOCUMENT_ROWS = 100
GENERATED = 1
SPLIT_ENDS = [75, 87, 95]
BLOCK_ROWS = 8192
CHUNK_BYTES = 512 << 10
CENTRE_ENERGY, INPUT_NOISE, OUTPUT_NOISE = 4, 0.01, 0.001
RESIDUAL_SCALE = 2
GIB = 1 << 30


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__, rounds=None)
    parser.add_argument("folder", type=Path, help="to work in; a capture left there is used again")
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--components", type=int, default=64)
    parser.add_argument("--map-rank", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", default="1")
    parser.add_argument("--memory", default="8GiB")
    return parser.parse_args()


def capture_path(options: argparse.Namespace) -> Path:
    shape = [options.width, options.rows, options.components, options.map_rank, options.seed]
    return Path(options.folder, "_".join(map(str, ["capture", *shape])))


def gaussian(draw: np.random.Generator, shape: tuple[int, ...], energy: float) -> Floats:
    """Rows of about that energy."""
    return draw.standard_normal(shape, np.float32) * np.float32(np.sqrt(energy / shape[-1]))


def noise(draw: np.random.Generator, shape: tuple[int, ...], energy: float) -> Floats:
    """Uniform, which is several times faster to draw."""
    return (draw.random(shape, np.float32) - 0.5) * np.float32(np.sqrt(12 * energy / shape[-1]))


def draw_blocks(options: argparse.Namespace) -> Iterator[tuple[Floats, Floats]]:
    draw = np.random.default_rng(options.seed)
    count, rank, width = options.components, options.map_rank, options.width
    c, b = gaussian(draw, (count, width), CENTRE_ENERGY), gaussian(draw, (count, width), 1)
    v, u = gaussian(draw, (2, count, rank, width), 1)
    for first in range(0, options.rows, BLOCK_ROWS):
        components = draw.integers(count, size=min(BLOCK_ROWS, options.rows - first))
        x, y = np.empty((2, len(components), width), np.float32)
        for each in range(count):
            rows = np.flatnonzero(components == each)
            z = gaussian(draw, (len(rows), rank), 1)
            x[rows] = c[each] + z @ v[each] + noise(draw, (len(rows), width), INPUT_NOISE)
            y[rows] = b[each] + z @ u[each] + noise(draw, (len(rows), width), OUTPUT_NOISE)
        yield x, y


def create_bf16(file: h5py.File, name: str, rows: int, width: int) -> h5py.Dataset:
    bf16 = h5py.h5t.IEEE_F32LE.copy()
    bf16.set_fields(15, 7, 8, 0, 7)
    bf16.set_precision(16)
    bf16.set_size(2)
    chunk = (min(CHUNK_BYTES // (2 * width), rows), width)
    filters = {"shuffle": True, **hdf5plugin.Zstd(clevel=1)}
    return file.create_dataset(name, (rows, width), h5py.Datatype(bf16), chunks=chunk, **filters)


def write_bf16(dataset: h5py.Dataset, first: int, values: Floats) -> None:
    """Rounded here, since HDF5's own conversion is slow."""
    bits = ((values.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    place = dataset.id.get_space()
    place.select_hyperslab((first, 0), bits.shape)
    dataset.id.write(h5py.h5s.create_simple(bits.shape), place, bits, dataset.id.get_type())


def write_layer(options: argparse.Namespace, path: Path) -> None:
    with h5py.File(path, "w") as file:
        inputs, outputs = (create_bf16(file, name, options.rows, options.width) for name in "xy")
        energies = []
        for block, (x, y) in enumerate(draw_blocks(options)):
            write_bf16(inputs, block * BLOCK_ROWS, x)
            write_bf16(outputs, block * BLOCK_ROWS, y)
            states = RESIDUAL_SCALE * x + y
            energies.append(np.einsum("ij,ij->i", states, states))
        file["state_energy"] = np.concatenate(energies)


def keys_of(prompts: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Of sequences of one token; see docs/formats/common.md."""
    z = prompts + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return (z ^ (z >> 31)).astype(np.uint64)


def write_documents(rows: int, folder: Path) -> tuple[int, str]:
    """Each repeats a token of its own. Returns their number, and the tokens' hash."""
    document, position = np.divmod(np.arange(rows, dtype=np.uint32), DOCUMENT_ROWS)
    kind = np.where(position > 0, GENERATED, 0).astype(np.uint8)
    save_file(
        {"document": document, "position": position, "kind": kind}, folder / "rows.safetensors"
    )
    keys = keys_of(np.arange(document[-1] + 1, dtype=np.uint64))
    splits = np.digitize(keys % 100, SPLIT_ENDS).astype(np.uint8)
    order = np.argsort(splits, kind="stable")
    tokens = order[document].astype(np.int32)
    documents: dict[str, NDArray[Any]] = {
        "key": keys[order],
        "split": splits[order],
        "copies": np.ones(len(keys), np.uint32),
        "length": np.bincount(document).astype(np.uint32),
        "token": tokens,
        "kind": kind,
    }
    save_file(documents, folder / "documents.safetensors")
    return len(keys), hashlib.sha256(tokens.tobytes()).hexdigest()


def write_capture(options: argparse.Namespace) -> None:
    folder = capture_path(options)
    folder.mkdir(parents=True, exist_ok=True)
    write_layer(options, folder / "layer_00.h5")
    documents, data_hash = write_documents(options.rows, folder)
    description = {
        "format": "mlp-cache/capture",
        "version": 1,
        "written_by": "bench/wide_layer.py",
        "model": {
            "name": "mixture",
            "revision": None,
            "fingerprint": hashlib.sha256(folder.name.encode()).hexdigest(),
            "width": options.width,
            "layer_count": 1,
        },
        "prompt": {
            "system": None,
            "chat_template": None,
            "max_new_tokens": DOCUMENT_ROWS,
            "raw": False,
            "thinking": False,
        },
        "data_sha256": data_hash,
        "layers": [0],
        "documents": documents,
        "rows": options.rows,
    }
    (folder / "capture.json").write_text(json.dumps(description, indent=2))


def run_stage(options: argparse.Namespace, *arguments: object) -> Any:
    """Prints the stage's time and peak resident memory, and returns its JSON."""
    began = time.perf_counter()
    with subprocess.Popen(
        common.command_line(options, *arguments), stdout=subprocess.PIPE
    ) as stage:
        assert stage.stdout is not None
        report = stage.stdout.read()
        _, status, usage = os.wait4(stage.pid, 0)
    if status != 0:
        raise SystemExit(f"{arguments[0]} failed")
    seconds = time.perf_counter() - began
    print(f"{arguments[0]!s:8} {seconds:7.1f} s  {usage.ru_maxrss * 1024 / GIB:5.2f} GiB at most")
    return json.loads(report)


def gibibytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / GIB


def main() -> None:
    options = parse_arguments()
    capture, fit, cache = capture_path(options), options.folder / "fit", options.folder / "cache"
    if not (capture / "capture.json").exists():
        # Elsewhere, since a stage would inherit this process's peak memory.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_capture, [options])
    common.show_conditions(options)
    limits = ["--force", "--memory", options.memory]
    fitted = run_stage(options, "fit", capture, "-o", fit, *limits)
    packed = run_stage(options, "pack", fit, "-o", cache, "--budget", options.budget, *limits)
    table = ["--cache", cache, "--table", packed["table"]]
    replayed = run_stage(options, "verify", *table, "--replay", capture)

    summary, layer = fitted["summaries"][0], packed["layers"][0]
    print(f"Capture: {options.rows} rows of width {options.width}, {gibibytes(capture):.2f} GiB")
    print(
        f"Fit: {fitted['fit_rows']} rows, {summary['regions']} regions, "
        f"{summary['directions']} directions, {gibibytes(fit):.2f} GiB"
    )
    print(
        f"Payload: {layer['other']['predictors']} predictors, "
        f"{layer['other']['directions']} directions, {layer['payload_bytes'] / GIB:.3f} GiB"
    )
    print(
        f"Held-out rows: {replayed['hit_rate']['combined']:.1%} hit, "
        f"and {replayed['violation_rate'] or 0:.1%} of those violate"
    )


if __name__ == "__main__":
    main()
