"""Transformers with a table and without, and its hit rates beside our engine's.

Each document is answered both ways before the next, so that a busy spell slows them alike.
"""

import argparse
import sys
import time
from typing import Any

import torch
from common import (
    ROOT,
    add_document_flags,
    document_flags,
    make_parser,
    mlp_cache,
    show,
    show_conditions,
    show_ratio,
)

sys.path.insert(0, str(ROOT / "python"))

from mlp_cache import attach  # noqa: E402
from mlp_cache.models import GREEDY, load_model  # noqa: E402


class Stopwatch:
    """A streamer for `generate`, which first passes it the prompt."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def decode(model: Any, prompt: list[int], new_tokens: int) -> tuple[int, float]:
    """The tokens after the first, and their seconds."""
    watch = Stopwatch()
    ids = torch.tensor([prompt], device=model.device)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    model.generate(**inputs, max_new_tokens=new_tokens, streamer=watch, **GREEDY)
    return len(watch.times) - 2, watch.times[-1] - watch.times[1]


def speed(measured: list[tuple[int, float]]) -> float:
    return sum(tokens for tokens, _ in measured) / sum(seconds for _, seconds in measured)


def race(options: argparse.Namespace, prompts: list[list[int]], name: str) -> dict[str, Any]:
    plain, cached = (load_model(name, device=options.device, dtype=options.dtype)[0] for _ in "ab")
    with attach(cached, options.cache) as handle:
        length = handle.prompt["max_new_tokens"]
        pairs = [[decode(model, ids, length) for model in (plain, cached)] for ids in prompts]
    rounds = [pairs[index :: options.rounds] for index in range(options.rounds)]
    without, with_table = (
        [speed([pair[side] for pair in each]) for each in rounds] for side in (0, 1)
    )
    show_conditions(options)
    show(f"Transformers in {options.dtype}, tokens a second", without)
    show("with the table", with_table)
    show_ratio("ratio", with_table, without)
    return handle.stats()


def main() -> None:
    parser = make_parser(__doc__)
    add_document_flags(parser, limit=100)
    parser.add_argument("--cache", required=True)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    flags = ["--cache", options.cache, "-m", options.model, *document_flags(options)]
    ours = mlp_cache(options, "run", *flags)
    stats = race(options, [result["prompt_ids"] for result in ours["results"]], options.model)
    for group, rate in ours["hit_rate"].items():
        if rate is not None:
            print(f"Hits, {group}: {stats[group]['hit_rate']:.2%}; in our engine {rate:.2%}")


if __name__ == "__main__":
    main()
