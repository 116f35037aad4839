"""A set's plan against llama.cpp at its best: decoding speed, and KL from the original model.

The peer gets an importance matrix and n-grams from the documents that the set was built from, and
the faster setting of flash attention. Every setting is first timed on a sample of the questions.
Then the plan and the peer's fastest setting within the KL take turns on all of them.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import common
import llama_server
import numpy as np
import torch
from llama_peer import Peer
from llama_server import Work
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PEER = "llama.cpp"
GENERATED = 1  # a token's kind, and the first split that the n-grams leave out
CERTIFY = 2
OURS = {
    "plan": [],
    **{
        name: ["--weights", name, "--layers", "none", "--draft-from", "none"]
        for name in ["bf16", "int8", "int6", "int5", "int4"]
    },
}


def add_peer_flags(parser: argparse.ArgumentParser, fit_is_required: bool) -> None:
    parser.add_argument("--fit", type=Path, required=fit_is_required, help="of the cache's build")
    parser.add_argument("--max-kl", type=float, default=0.01)
    parser.add_argument("--judged", type=int, help="questions for each KL")
    parser.add_argument("--types", nargs="+", default=["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"])
    parser.add_argument("--drafter", help="a smaller model, which drafts for the peer in Q8_0")
    parser.add_argument("--importance-tokens", type=int, default=16384)
    parser.add_argument("--llama-folder", type=Path, default=common.ROOT / "build" / "llama.cpp")


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__)
    common.add_document_flags(parser, limit=100)
    parser.add_argument("--cache", required=True, help="built with --fastest")
    parser.add_argument("--sample", type=int, default=12, help="questions for each setting")
    parser.add_argument("--ours", nargs="+", default=list(OURS))
    add_peer_flags(parser, fit_is_required=True)
    parser.add_argument("-o", "--output", type=Path, help="for bench/plot.py")
    return parser.parse_args()


def read_calibration(fit: Path) -> Iterator[tuple[list[int], int]]:
    """Each document's tokens, and where its answer begins."""
    corpus = load_file(fit / "documents.safetensors")
    ends = np.cumsum(corpus["length"], dtype=np.int64)
    for end, length, split in zip(ends, corpus["length"], corpus["split"], strict=True):
        if split < CERTIFY:
            kinds = corpus["kind"][end - length : end]
            yield corpus["token"][end - length : end].tolist(), int((kinds != GENERATED).sum())


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.peer = Peer(options.llama_folder)
        self.table = common.mlp_cache(options, "inspect", options.cache)["tables"][0]
        self.checkpoint = common.checkpoint_of(self.table["model"]["name"])
        self.most = self.table["prompt"]["max_new_tokens"]
        self.answers: list[Any] = []  # the original's, as `run` reports them

    @property
    def prompts(self) -> list[list[int]]:
        return [answer["prompt_ids"] for answer in self.answers]

    def ask(self, command: str, *flags: object) -> Any:
        return common.mlp_cache(self.options, command, "--cache", self.options.cache, *flags)

    def ask_about(self, prompts: list[list[int]], command: str, *flags: object) -> Any:
        path = self.scratch / "prompts.jsonl"
        path.write_text("".join(json.dumps({"input_ids": prompt}) + "\n" for prompt in prompts))
        return self.ask(command, "-f", path, *flags)

    def prepare_peer(self) -> dict[str, Path]:
        documents = list(read_calibration(self.options.fit))
        llama_server.write_ngrams(self.scratch / "ngrams", documents)
        text = self.peer.folder / f"{self.table['data_sha256'][:12]}.txt"
        tokens = [token for document, _ in documents for token in document]
        tokenizer = AutoTokenizer.from_pretrained(self.checkpoint)
        text.write_text(str(tokenizer.decode(tokens[: self.options.importance_tokens])))
        return {
            name: self.peer.quantise(self.checkpoint, name, text) for name in self.options.types
        }

    @torch.inference_mode()
    def peer_divergences(self, models: dict[str, Path]) -> dict[str, float]:
        """Over the original's own answers, at the positions that `verify` scores."""
        original = AutoModelForCausalLM.from_pretrained(self.checkpoint, dtype="float32")
        longest = max(len(each["prompt_ids"] + each["ids"]) for each in self.answers)
        contexts = {
            name: self.peer.open_context(self.peer.load(path), longest, self.options.threads, False)
            for name, path in models.items()
        }
        sums, positions = dict.fromkeys(models, 0.0), 0
        for answer in self.answers[: self.options.judged]:
            tokens, count = answer["prompt_ids"] + answer["ids"][:-1], len(answer["ids"]) - 1
            if count > 0:
                logits = original(torch.tensor([tokens]), logits_to_keep=count).logits[0]
                expected = logits.log_softmax(-1)
                positions += count
                for name, context in contexts.items():
                    found = torch.from_numpy(self.peer.logits(context, tokens, len(tokens) - count))
                    sums[name] += float((expected.exp() * (expected - found.log_softmax(-1))).sum())
        return {name: total / positions for name, total in sums.items()}

    def serve_peer(self, flags: list[object], slots: int = 1) -> AbstractContextManager[str]:
        program, log = self.peer.programs / "llama-server", self.peer.folder / "server.log"
        flags = ["-t", self.options.threads, "-np", slots, "-c", max(2048, 512 * slots), *flags]
        return llama_server.serve(program, flags, log)

    def time_peer(self, flags: list[object], prompts: list[list[int]]) -> Work:
        with self.serve_peer(flags) as address:
            llama_server.decode(address, [prompts[0][:8]], 4)
            return llama_server.decode(address, prompts, self.most)

    def peer_drafts(self) -> dict[str, list[object]]:
        drafts: dict[str, list[object]] = {
            "": [],
            " with n-grams": ["--spec-type", "ngram-cache", "-lcd", self.scratch / "ngrams"],
        }
        if self.options.drafter:
            drafter = self.peer.convert(common.checkpoint_of(self.options.drafter), "q8_0")
            drafts[" with a drafter"] = ["--spec-type", "draft-simple", "-md", drafter]
        return drafts

    def peer_points(self) -> Iterator[dict[str, Any]]:
        models, drafts = self.prepare_peer(), self.peer_drafts()
        for name, kl in self.peer_divergences(models).items():
            bare = self.peer.bench(models[name], self.options.threads)
            for suffix, more in drafts.items():
                flags = ["-m", models[name], "-fa", max(bare, key=bare.__getitem__), *more]
                work = self.time_peer(flags, self.prompts[: self.options.sample])
                yield {
                    **point(PEER, name + suffix, bool(suffix), kl, work, flags),
                    "mib": models[name].stat().st_size / 2**20,
                    "llama_bench_tokens_per_s": max(bare.values()),
                }

    def our_points(self, exact: Any) -> Iterator[dict[str, Any]]:
        judged, sample = self.prompts[: self.options.judged], self.prompts[: self.options.sample]
        yield point("mlp-cache", "--exact", True, 0, work_of(exact), [])
        for name in self.options.ours:
            flags = OURS[name]
            kl = 0 if name == "bf16" else self.ask_about(judged, "verify", *flags[:4])["kl"]
            work = work_of(self.ask_about(sample, "run", *flags))
            yield point("mlp-cache", name, name == "plan", kl, work, flags)

    def take_turns(self, peer: dict[str, Any], plan: dict[str, Any]) -> list[float]:
        """Replaces both speeds, and returns their ratio in each round."""
        parts = [self.prompts[first :: self.options.rounds] for first in range(self.options.rounds)]
        rounds = [
            (self.time_peer(peer["flags"], part), work_of(self.ask_about(part, "run")))
            for part in parts
        ]
        for each, works in zip((peer, plan), zip(*rounds, strict=True), strict=True):
            each["tokens_per_s"] = sum(w.tokens for w in works) / sum(w.seconds for w in works)
        return [ours.tokens / ours.seconds * its.seconds / its.tokens for its, ours in rounds]


def work_of(report: Any) -> Work:
    tokens = sum(len(result["ids"]) - 1 for result in report["results"])
    return Work(tokens, tokens / report["decode_tokens_per_s"])


def point(
    engine: str, name: str, drafts: bool, kl: float, work: Work, flags: Any
) -> dict[str, Any]:
    speed = work.tokens / work.seconds
    print(f"{engine + ' ' + name:36} KL {kl:.4f} {speed:8.1f} tokens a second", flush=True)
    named = {"engine": engine, "name": name, "drafts": drafts}
    return {**named, "kl": kl, "tokens_per_s": speed, "flags": flags}


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        exact = comparison.ask("run", *common.document_flags(options), "--exact")
        comparison.answers = exact["results"]
        peers, ours = list(comparison.peer_points()), list(comparison.our_points(exact))
        limit = max(options.max_kl, min(each["kl"] for each in peers))
        best = max((each for each in peers if each["kl"] <= limit), key=lambda p: p["tokens_per_s"])
        plan = next(each for each in ours if each["name"] == "plan")
        ratios = comparison.take_turns(best, plan)
    count = len(comparison.prompts)
    print(
        f"{common.processor_name()}, {options.threads} threads, {count} questions\n"
        f"The plan, {plan['tokens_per_s']:.1f} tokens a second, against {PEER} {best['name']}, "
        f"{best['tokens_per_s']:.1f}: {plan['tokens_per_s'] / best['tokens_per_s']:.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f} by round)"
    )
    if options.output:
        points = [{k: v for k, v in each.items() if k != "flags"} for each in peers + ours]
        record = {"model": comparison.table["model"]["name"], "max_kl": options.max_kl}
        options.output.write_text(json.dumps({**record, "points": points}, indent=1) + "\n")


if __name__ == "__main__":
    main()
