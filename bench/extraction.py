"""Restaurant descriptions to JSON under a schema: `serve` with a plan, against llama.cpp's server.

With --log it only has the original model answer the documents, for a `build --fastest` to read.
With --cache it times both servers from the clients' side, so prompts count. The peer gets what
bench/fastest.py gives it, and its fastest setting within the KL for each number of clients.
"""

import argparse
import csv
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import common
import fastest
import llama_server
from transformers import AutoTokenizer

SYSTEM = "Extract the facts about this restaurant as JSON. Use null for what is not said."
TEXT = {"type": ["string", "null"], "maxLength": 40}
FACTS = {
    "name": {"type": "string", "maxLength": 40},
    "eat_type": {"enum": ["coffee shop", "pub", "restaurant", None]},
    "food": TEXT,
    "price_range": TEXT,
    "customer_rating": TEXT,
    "area": {"enum": ["city centre", "riverside", None]},
    "family_friendly": {"type": ["boolean", "null"]},
    "near": TEXT,
}
SCHEMA = {"type": "object", "properties": FACTS, "required": list(FACTS)}
FORMAT = {"type": "json_schema", "json_schema": {"name": "restaurant", "schema": SCHEMA}}
MOST_TOKENS = 160
Server = Callable[[], AbstractContextManager[str]]


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__, rounds=3)
    parser.add_argument("-f", "--file", type=Path, required=True, help="of E2E NLG")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--log", type=Path)
    parser.add_argument("--limit", type=int, default=300, help="documents for --log")
    parser.add_argument("--cache")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--sample", type=int, default=4, help="least documents for each timing")
    fastest.add_peer_flags(parser, fit_is_required=False)
    parser.set_defaults(judged=16)
    return parser.parse_args()


def read_descriptions(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="") as file:
        texts = sorted({row["ref"] for row in csv.DictReader(file)})
    random.Random(0).shuffle(texts)
    return iter(texts)


def take(texts: Iterator[str], count: int) -> list[str]:
    return [next(texts) for _ in range(count)]


def turns(text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]


def extract(address: str, texts: list[str], clients: int) -> list[Any]:
    def ask(text: str) -> Any:
        body = {"messages": turns(text), "response_format": FORMAT, "max_tokens": MOST_TOKENS}
        return llama_server.ask(address, "/v1/chat/completions", body | {"temperature": 0})

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(ask, texts))


def measure(server: Server, texts: list[str], clients: int) -> tuple[float, float]:
    """Tokens and answers a second."""
    replies: list[Any] = []
    with server() as address:
        warm_up = {"messages": turns("Hi"), "max_tokens": 2}
        llama_server.ask(address, "/v1/chat/completions", warm_up)
        seconds = common.seconds_of(lambda: replies.extend(extract(address, texts, clients)))
    return sum(each["usage"]["completion_tokens"] for each in replies) / seconds, len(
        texts
    ) / seconds


def judge(comparison: fastest.Comparison, texts: list[str]) -> float:
    """Gives the comparison the original's answers, and returns the plan's KL on those."""
    options, log = comparison.options, comparison.scratch / "judged.jsonl"
    with common.serve(options, "--cache", options.cache, "--exact", "--log", log) as address:
        replies = extract(address, texts, len(texts))
    tokenizer = AutoTokenizer.from_pretrained(comparison.checkpoint)
    for text, reply in zip(texts, replies, strict=True):
        prompt = tokenizer.apply_chat_template(
            turns(text), add_generation_prompt=True, tokenize=False
        )
        ids = tokenizer.encode(reply["choices"][0]["message"]["content"]) + [tokenizer.eos_token_id]
        comparison.answers.append({"prompt_ids": tokenizer.encode(str(prompt)), "ids": ids})
    return float(comparison.ask("verify", "-f", log)["kl"])


def peer_settings(comparison: fastest.Comparison) -> dict[str, list[object]]:
    """Of the two narrowest types within the KL."""
    models = comparison.prepare_peer()
    divergences = comparison.peer_divergences(models)
    print("llama.cpp's KL:", json.dumps(divergences), flush=True)
    limit = max(comparison.options.max_kl, min(divergences.values()))
    within = [name for name, kl in divergences.items() if kl <= limit]
    return {
        name + suffix: ["-m", models[name], *flags]
        for name in sorted(within, key=lambda name: models[name].stat().st_size)[:2]
        for suffix, flags in comparison.peer_drafts().items()
    }


def race(options: argparse.Namespace, scratch: Path, texts: Iterator[str]) -> None:
    comparison = fastest.Comparison(options, scratch)
    print(f"The plan's KL: {judge(comparison, take(texts, options.judged)):.4f}", flush=True)
    settings = peer_settings(comparison)
    ours = partial(common.serve, options, "--cache", options.cache)
    for clients in options.clients:
        count = max(clients, options.sample)
        peers = {
            name: partial(comparison.serve_peer, flags, clients) for name, flags in settings.items()
        }
        sample = take(texts, count)
        speeds = {name: measure(server, sample, clients)[0] for name, server in peers.items()}
        best = max(speeds, key=speeds.__getitem__)
        print(f"{clients} clients; llama.cpp's tokens a second:", json.dumps(speeds), flush=True)
        parts = [take(texts, count) for _ in range(options.rounds)]
        rounds = [
            (measure(ours, part, clients), measure(peers[best], part, clients)) for part in parts
        ]
        for index, unit in enumerate(["tokens", "answers"]):
            own, its = ([figures[side][index] for figures in rounds] for side in (0, 1))
            common.show(f"The plan, {unit}/s", own)
            common.show(f"llama.cpp {best}, {unit}/s", its)
            common.show_ratio("  ratio", own, its)


def main() -> None:
    options = parse_arguments()
    texts = read_descriptions(options.file)
    if options.log:
        with common.serve(options, "-m", options.model, "--log", options.log) as address:
            extract(address, take(texts, options.limit), 16)
    elif options.cache and options.fit:
        common.show_conditions(options)
        with tempfile.TemporaryDirectory() as scratch:
            race(options, Path(scratch), texts)
    else:
        raise SystemExit("give --log, or --cache and --fit")


if __name__ == "__main__":
    main()
