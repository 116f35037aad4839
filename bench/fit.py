"""`mlp-cache fit` against the method's formulas in plain PyTorch, interleaved in one run.

Both read one layer of a capture, fit it with the same rows, regions, rank and threads, and write
the result. PyTorch takes the cheaper of the primal and the dual form for each region, and samples
rows wherever `fit` does. Each result is then judged on the tune rows.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import common
import h5py
import hdf5plugin  # noqa: F401 (registers the Zstandard filter)
import numpy as np
import torch
from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file, save_file
from torch import Tensor

Arrays = dict[str, Tensor]

FIT, TUNE = 0, 1
ROUTER_DIMENSIONS = 64
LLOYD_ROUNDS = 12
COVARIANCE_ROWS = 32768
CLUSTERED_ROWS_PER_REGION = 96
MIN_REGION_ROWS, MAX_REGION_ROWS = 8, 4096
RIDGE = 0.02
POOLED_ROWS = 30
BLOCK_ROWS = 4096


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--layer", type=int, default=15)
    parser.add_argument("--tau", type=float, default=0.001)
    return parser.parse_args()


def read_bf16(dataset: h5py.Dataset) -> Tensor:
    """As stored, since HDF5's own conversion to F32 is slow."""
    bits = np.empty(dataset.shape, np.uint16)
    dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, bits, dataset.id.get_type())
    return torch.from_numpy(bits).view(torch.bfloat16)


def read_splits(capture: Path, layer: int) -> list[Arrays]:
    rows = load_arrays(capture / "rows.safetensors")
    splits = load_arrays(capture / "documents.safetensors")["split"][rows["document"]]
    with h5py.File(capture / f"layer_{layer:02}.h5") as file:
        arrays = {"x": read_bf16(file["x"]), "y": read_bf16(file["y"])}
        arrays["state_energy"] = torch.from_numpy(file["state_energy"][:])
    chosen = [np.flatnonzero((splits == split) & (rows["position"] > 0)) for split in (FIT, TUNE)]
    return [{name: values[indices] for name, values in arrays.items()} for indices in chosen]


def sample(count: int, wanted: int) -> Tensor:
    return torch.randperm(count)[:wanted]


def nearest(points: Tensor, centroids: Tensor) -> Tensor:
    bias = -0.5 * centroids.square().sum(1)
    blocks = torch.split(points, BLOCK_ROWS)
    return torch.cat([torch.addmm(bias, block, centroids.T).max(1).indices for block in blocks])


def means_by(values: Tensor, groups: Tensor, count: int) -> Tensor:
    sums = torch.zeros(count, values.shape[1]).index_add_(0, groups, values)
    return sums / torch.bincount(groups, minlength=count).clamp(min=1)[:, None]


def kmeans(points: Tensor, count: int) -> Tensor:
    energies = points.square().sum(1)
    distances = torch.full_like(energies, torch.inf)
    chosen = [0]
    for _ in range(count - 1):
        to_last = torch.addmv(energies + energies[chosen[-1]], points, points[chosen[-1]], alpha=-2)
        distances = torch.minimum(distances, to_last.clamp(min=0))
        sums = distances.cumsum(0)
        chosen.append(int(torch.searchsorted(sums, torch.rand(()) * sums[-1])))
    centroids = points[chosen]
    for _ in range(LLOYD_ROUNDS):
        centroids = means_by(points, nearest(points, centroids), count)
    return centroids


def top_eigenvectors(matrix: Tensor, count: int) -> Tensor:
    vectors: Tensor = torch.linalg.eigh(matrix).eigenvectors
    return vectors[:, -count:].flip(1)


def project(router: Arrays, x: Tensor) -> Tensor:
    return x @ router["projection"].T - router["projection"] @ router["mean"]


def fit_router(x: Tensor, regions: int) -> Arrays:
    mean = x.mean(0)
    some = x[sample(len(x), COVARIANCE_ROWS)] - mean
    router = {"mean": mean, "projection": top_eigenvectors(some.T @ some, ROUTER_DIMENSIONS).T}
    points = project(router, x[sample(len(x), CLUSTERED_ROWS_PER_REGION * regions)])
    return router | {"centroid": kmeans(points, regions)}


def cholesky(matrix: Tensor, ridge: float) -> Tensor:
    """With a larger ridge where F32 needs one."""
    while True:
        lower, failed = torch.linalg.cholesky_ex(matrix + ridge * torch.eye(len(matrix)))
        if not failed:
            return torch.as_tensor(lower)
        ridge *= 10


def regress(x: Tensor, y: Tensor, pooled: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """U and V, each [width, rank]."""
    ridge = RIDGE * float(pooled.trace())
    if len(x) >= x.shape[1]:
        scatter = x.T @ x
        b = torch.cholesky_solve(x.T @ y, cholesky(scatter, ridge))
        u = top_eigenvectors(b.T @ (scatter + POOLED_ROWS * pooled) @ b, rank)
        return u, b @ u
    gram = x @ x.T
    a = torch.cholesky_solve(y, cholesky(gram, ridge))
    metric = gram @ gram + POOLED_ROWS * (x @ pooled @ x.T)
    # Any root of the metric will do. Cholesky's, and then eigh, are much faster than an SVD.
    weighted = cholesky(metric, 1e-6 * max(float(metric.max()), ridge**2)).T @ a
    u = torch.nn.functional.normalize(
        weighted.T @ top_eigenvectors(weighted @ weighted.T, rank), dim=0
    )
    return u, x.T @ (a @ u)


def quantise(name: str, rows: Tensor) -> Arrays:
    scale = rows.abs().amax(1).clamp(min=1e-30) / 127
    return {name: (rows / scale[:, None]).round().to(torch.int8), f"{name}_scale": scale}


def widen(arrays: Arrays, name: str) -> Tensor:
    return arrays[name] * arrays[f"{name}_scale"][:, None]


def fit_region(x: Tensor, y: Tensor, energies: Tensor, pooled: Tensor, rank: int) -> Arrays:
    weights = (energies.log().mean().exp() / energies).clamp(max=8)
    weights /= weights.mean()
    centre, mean = weights @ x / len(x), weights @ y / len(x)
    x, roots = x - centre, weights.sqrt()[:, None]
    u, v = regress(x * roots, (y - mean) * roots, pooled, min(rank, len(x) - 1))
    predictor = {"centre": centre[None], "mean": mean[None]} | quantise("u", u.T)
    predictor |= quantise("v", v.T)
    coordinates = x @ widen(predictor, "v").T
    return predictor | {
        "low": 1.25 * coordinates.amin(0),
        "high": 1.25 * coordinates.amax(0),
        "inverse_spread": coordinates.square().mean(0).rsqrt(),
    }


def fit_predictors(rows: Arrays, x: Tensor, router: Arrays, rank: int) -> Arrays:
    regions = len(router["centroid"])
    assigned = nearest(project(router, x), router["centroid"])
    some = sample(len(x), COVARIANCE_ROWS)
    offsets = x[some] - means_by(x, assigned, regions)[assigned[some]]
    pooled = offsets.T @ offsets / len(offsets)
    predictors = []
    ranks = torch.zeros(regions, dtype=torch.int32)
    sizes = torch.bincount(assigned, minlength=regions).tolist()
    for region, members in enumerate(torch.split(assigned.argsort(), sizes)):
        if len(members) >= MIN_REGION_ROWS:
            used = members[sample(len(members), MAX_REGION_ROWS)]
            y, energies = rows["y"][used].float(), rows["state_energy"][used]
            predictors.append(fit_region(x[used], y, energies, pooled, rank))
            ranks[region] = len(predictors[-1]["u"])
    joined = {name: torch.cat([each[name] for each in predictors]) for name in predictors[0]}
    return joined | {"rank": ranks}


def paths(folder: Path, layer: int) -> tuple[Path, Path]:
    name = f"layer_{layer:02}"
    return folder / "routers" / name / "other.safetensors", folder / f"{name}.safetensors"


@torch.inference_mode()
def fit_in_pytorch(options: argparse.Namespace, regions: int, rank: int, folder: Path) -> None:
    torch.manual_seed(0)
    rows, tune = read_splits(options.capture, options.layer)
    x = rows["x"].float()
    router = fit_router(x, regions)
    arrays = fit_predictors(rows, x, router, rank) | {f"tune_{key}": tune[key] for key in tune}
    router |= quantise("projection", router["projection"].contiguous())
    router |= quantise("centroid", router["centroid"])
    router_path, layer_path = paths(folder, options.layer)
    router_path.parent.mkdir(parents=True, exist_ok=True)
    save_file(router, router_path)
    save_file({f"other_{name}": array.contiguous() for name, array in arrays.items()}, layer_path)


def share_within_tau(options: argparse.Namespace, folder: Path) -> float:
    """Of the tune rows, at the highest rank and with no gate."""
    router, stored = map(load_file, paths(folder, options.layer))
    fit = {name.removeprefix("other_"): array for name, array in stored.items()}
    x, y = (fit[name].view(torch.bfloat16).float() for name in ("tune_x", "tune_y"))
    router["projection"] = widen(router, "projection")
    assigned = nearest(project(router, x), widen(router, "centroid"))
    ranks = fit["rank"].tolist()
    fitted = [region for region, rank in enumerate(ranks) if rank > 0]
    u, v = (torch.split(widen(fit, name), ranks) for name in "uv")
    within = 0
    for region, centre, mean in zip(fitted, fit["centre"], fit["mean"], strict=True):
        here = assigned == region
        errors = (mean + (x[here] - centre) @ v[region].T @ u[region] - y[here]).square().sum(1)
        within += int((errors <= options.tau * fit["tune_state_energy"][here]).sum())
    return within / len(x)


def compare(options: argparse.Namespace, ours: Path, theirs: Path) -> None:
    flags = [options.capture, "--layers", options.layer, "-o", ours, "--force"]
    fit = partial(common.mlp_cache, options, "fit", *flags)
    report = fit()
    regions = report["summaries"][0]["regions"]
    rank = max(load_file(paths(ours, options.layer)[1])["other_rank"].tolist())
    peer = partial(fit_in_pytorch, options, regions, rank, theirs)
    seconds = common.interleave(
        options,
        {"fit": partial(common.seconds_of, fit), "PyTorch": partial(common.seconds_of, peer)},
    )
    common.show_conditions(options)
    print(f"Layer {options.layer}: {report['fit_rows']} rows, {regions} regions, rank {rank}")
    for name, folder in ("fit", ours), ("PyTorch", theirs):
        common.show(f"Seconds, {name}", seconds[name])
        print(f"  Tune rows within {options.tau}: {share_within_tau(options, folder):.1%}")
    common.show_ratio("Ratio, PyTorch / fit", seconds["PyTorch"], seconds["fit"])


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder, "ours"), Path(folder, "theirs"))


if __name__ == "__main__":
    main()
