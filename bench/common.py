"""What the benchmarks share: flags, running the program, interleaved rounds, and their summary."""

import argparse
import json
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

ROOT = Path(__file__).resolve().parent.parent

Figure = TypeVar("Figure")


class Speed(NamedTuple):
    """In tokens a second."""

    prefill: float
    decode: float

    @classmethod
    def of(cls, results: list[Any], prefill_seconds: float, decode_seconds: float) -> "Speed":
        """From the time that the prompts and answers of `mlp-cache run` took."""
        return cls(
            sum(len(result["prompt_ids"]) for result in results) / prefill_seconds,
            sum(len(result["ids"]) - 1 for result in results) / decode_seconds,
        )


def make_parser(description: str | None, rounds: int | None = 5) -> argparse.ArgumentParser:
    """With `rounds` None, the benchmark runs once and has no such flag."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if rounds is not None:
        parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--program", default=ROOT / "build" / "bin" / "mlp-cache")
    return parser


def add_document_flags(parser: argparse.ArgumentParser, limit: int) -> None:
    parser.add_argument("-f", "--file", required=True, help="questions, as mlp-cache reads them")
    parser.add_argument("--column")
    parser.add_argument("--limit", type=int, default=limit)


def document_flags(options: argparse.Namespace) -> list[str]:
    column = ["--column", options.column] if options.column else []
    return ["-f", options.file, "--limit", str(options.limit), *column]


def command_line(options: argparse.Namespace, *arguments: object) -> list[str]:
    words = [options.program, *arguments, "--json", "--quiet", "--threads", options.threads]
    return [str(word) for word in words]


def mlp_cache(options: argparse.Namespace, *arguments: object) -> Any:
    """Runs a command, and returns its JSON."""
    done = subprocess.run(command_line(options, *arguments), check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


@contextmanager
def serve(options: argparse.Namespace, *flags: object) -> Iterator[str]:
    """Yields the server's address, without a path."""
    words = [options.program, "serve", "--port", 0, "--threads", options.threads, *flags]
    with subprocess.Popen(
        [str(word) for word in words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            said = (word for line in process.stderr or [] for word in line.split())
            yield next(word for word in said if word.startswith("http://")).removesuffix("/v1")
        finally:
            process.terminate()


def checkpoint_of(model: str) -> Path:
    """The folder of a model that mlp-cache has already run."""
    from huggingface_hub import hf_hub_download  # only the peers need the package

    return (
        Path(model) if Path(model).is_dir() else Path(hf_hub_download(model, "config.json")).parent
    )


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def interleave(
    options: argparse.Namespace, contenders: Mapping[str, Callable[[], Figure]]
) -> dict[str, list[Figure]]:
    """Measures each contender once a round, so that a busy spell slows them all alike."""
    figures: dict[str, list[Figure]] = {name: [] for name in contenders}
    for number in range(1, options.rounds + 1):
        print(f"Round {number} of {options.rounds}", file=sys.stderr)
        for name, measure in contenders.items():
            figures[name].append(measure())
    return figures


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def show_conditions(options: argparse.Namespace) -> None:
    rounds = f"; median of {options.rounds} rounds" if "rounds" in options else ""
    print(f"{processor_name()}, {options.threads} threads{rounds}")


def show(label: str, values: list[float]) -> None:
    print(f"{label:50} {statistics.median(values):8.2f}  ({min(values):.2f} to {max(values):.2f})")


def show_ratio(label: str, above: list[float], below: list[float]) -> None:
    """Round by round, since a round's figures share the machine's state."""
    show(label, [one / other for one, other in zip(above, below, strict=True)])
