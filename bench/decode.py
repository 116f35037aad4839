"""Decoding speed with a table, without it, and in Transformers, interleaved in one run.

All answer the same prompts greedily, one at a time, on the same number of threads. A speed leaves
out each answer's first token, and so the prompt.
"""

import argparse
import json
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parent.parent
DTYPES = {"Transformers FP32": torch.float32, "Transformers BF16": torch.bfloat16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", required=True)
    parser.add_argument("--table")
    parser.add_argument("-f", "--file", required=True, help="questions that the build has not seen")
    parser.add_argument("--column")
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--program", default=ROOT / "build" / "bin" / "mlp-cache")
    return parser.parse_args()


def mlp_cache(options: argparse.Namespace, *arguments: str) -> Any:
    command = [options.program, *arguments, "--json", "--quiet", "--threads", str(options.threads)]
    if options.table:
        command += ["--table", options.table]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run_engine(options: argparse.Namespace, *arguments: str) -> Any:
    documents = ["-f", options.file, "--limit", str(options.limit)]
    if options.column:
        documents += ["--column", options.column]
    return mlp_cache(options, "run", "--cache", options.cache, *documents, *arguments)


def engine_speed(options: argparse.Namespace, *arguments: str) -> float:
    return float(run_engine(options, *arguments)["decode_tokens_per_s"])


@torch.inference_mode()
def transformers_speed(model: Any, results: list[Any]) -> float:
    """A bare loop over the key-value cache, without the bookkeeping of `generate`."""
    tokens = 0
    seconds = 0.0
    for result in results:
        output = model(torch.tensor([result["prompt_ids"]]), use_cache=True, logits_to_keep=1)
        began = time.perf_counter()
        for _ in result["ids"][1:]:
            output = model(output.logits[:, -1:].argmax(-1), past_key_values=output.past_key_values)
            tokens += 1
        seconds += time.perf_counter() - began
    return tokens / seconds


def load_contenders(options: argparse.Namespace) -> dict[str, Callable[[], float]]:
    results = run_engine(options, "--layers", "none")["results"]
    origin = mlp_cache(options, "inspect", options.cache)["tables"][0]["model"]
    contenders: dict[str, Callable[[], float]] = {
        "with the table": partial(engine_speed, options),
        "without it": partial(engine_speed, options, "--layers", "none"),
    }
    for name, dtype in DTYPES.items():
        model = AutoModelForCausalLM.from_pretrained(
            origin["name"], revision=origin["revision"], dtype=dtype
        )
        transformers_speed(model, results[:1])  # warms it up
        contenders[name] = partial(transformers_speed, model, results)
    return contenders


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def show(label: str, values: list[float]) -> None:
    print(f"{label:42} {statistics.median(values):7.2f}  ({min(values):.2f} to {max(values):.2f})")


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    contenders = load_contenders(options)
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(1, options.rounds + 1):
        print(f"Round {number} of {options.rounds}", file=sys.stderr)
        for name, measure in contenders.items():
            speeds[name].append(measure())

    print(f"{processor_name()}, {options.threads} threads; median of {options.rounds} rounds")
    for name, values in speeds.items():
        show(f"Tokens a second, {name}", values)
    peer = max(DTYPES, key=lambda name: statistics.median(speeds[name]))
    for faster, slower in [("with the table", "without it"), ("without it", peer)]:
        pairs = zip(speeds[faster], speeds[slower], strict=True)
        show(f"Ratio, {faster} / {slower}", [one / other for one, other in pairs])


if __name__ == "__main__":
    main()
