"""The engine with no table against llama.cpp and Transformers, interleaved in one run.

All read the same prompts with the same weights and threads, one at a time. Decoding leaves out each
answer's first token. Each ratio is against the peer's fastest setting for that phase.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import common
import torch
from common import Speed
from llama_peer import Peer
from transformers import AutoModelForCausalLM

Contenders = dict[str, Callable[[], Speed]]

MATCHES = [
    ("mlp-cache bf16", ("llama.cpp bf16", "llama.cpp f16")),
    ("mlp-cache int8", ("llama.cpp q8_0",)),
    ("mlp-cache bf16", ("Transformers",)),
]


def add_peer_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-new-tokens", type=int, default=40)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="cuda leaves llama.cpp out"
    )
    parser.add_argument("--no-transformers", action="store_true", help="it takes the longest")
    parser.add_argument("--llama-folder", type=Path, default=common.ROOT / "build" / "llama.cpp")


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__)
    common.add_document_flags(parser, limit=6)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--system")
    parser.add_argument("--raw", action="store_true")
    add_peer_flags(parser)
    return parser.parse_args()


def run_engine(options: argparse.Namespace, weights: str) -> Any:
    flags = ["-m", options.model, "--weights", weights, "--max-new-tokens", options.max_new_tokens]
    flags += ["--system", options.system] if options.system else []
    flags += ["--device", options.device]
    flags += ["--raw"] if options.raw else []
    return common.mlp_cache(options, "run", *common.document_flags(options), *flags)


def engine_speed(options: argparse.Namespace, weights: str) -> Speed:
    report = run_engine(options, weights)
    return Speed(report["prefill_tokens_per_s"], report["decode_tokens_per_s"])


@torch.inference_mode()
def transformers_speed(model: Any, results: list[Any]) -> Speed:
    """A bare loop over the key-value cache, without the bookkeeping of `generate`."""
    prefill = decode = 0.0

    def feed(tokens: list[int], past: Any) -> Any:
        ids = torch.tensor([tokens], device=model.device)
        output = model(ids, past_key_values=past, use_cache=True, logits_to_keep=1)
        output.logits[0, 0, 0].item()  # waits for a GPU, as choosing a token would
        return output.past_key_values

    for result in results:
        began = time.perf_counter()
        past = feed(result["prompt_ids"], None)
        read = time.perf_counter()
        for token in result["ids"][:-1]:
            past = feed([token], past)
        prefill += read - began
        decode += time.perf_counter() - read
    return Speed.of(results, prefill, decode)


def load_peers(options: argparse.Namespace, results: list[Any]) -> Contenders:
    checkpoint = common.checkpoint_of(options.model)
    tokens = max(len(result["prompt_ids"]) + len(result["ids"]) for result in results)
    peers: dict[str, Callable[[list[Any]], Speed]] = {}
    if options.device == "cpu":
        llama = Peer(options.llama_folder)
        for dtype in "bf16", "f16", "q8_0":
            model = llama.load(llama.convert(checkpoint, dtype))
            for flash, suffix in (False, ""), (True, ", flash attention"):
                context = llama.open_context(model, tokens, options.threads, flash)
                peers[f"llama.cpp {dtype}{suffix}"] = partial(llama.speed, context)
    dtypes = ["float32", "bfloat16"] if options.device == "cpu" else ["bfloat16"]
    for dtype in [] if options.no_transformers else dtypes:
        model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype)
        peers[f"Transformers {dtype}"] = partial(transformers_speed, model.to(options.device))
    for measure in peers.values():
        measure([{"prompt_ids": results[0]["prompt_ids"][:64], "ids": results[0]["ids"][:3]}])
    return {name: partial(measure, results) for name, measure in peers.items()}


def show_phase(phase: str, speeds: dict[str, list[Speed]]) -> None:
    figures = {name: [getattr(speed, phase) for speed in speeds[name]] for name in speeds}
    print(f"\n{phase.capitalize()}, tokens a second")
    for name, values in figures.items():
        common.show(name, values)
    for ours, prefixes in MATCHES:
        if settings := [name for name in figures if name.startswith(prefixes)]:
            peer = max(settings, key=lambda name: statistics.median(figures[name]))
            common.show_ratio(f"{ours} / {peer}", figures[ours], figures[peer])


def compare(options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    contenders: Contenders = {
        f"mlp-cache {weights}": partial(engine_speed, options, weights)
        for weights in ("bf16", "int8")
    }
    contenders |= load_peers(options, run_engine(options, "bf16")["results"])
    speeds = common.interleave(options, contenders)
    common.show_conditions(options)
    for phase in Speed._fields:
        show_phase(phase, speeds)


if __name__ == "__main__":
    compare(parse_arguments())
