"""Times `run` and `collect` on all threads and on one, beside a busy process and alone.

With --baseline, it also times another build alone, such as the last release.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from common import (
    add_document_flags,
    document_flags,
    interleave,
    make_parser,
    mlp_cache,
    seconds_of,
    show,
    show_conditions,
    show_ratio,
)

Measure = Callable[[argparse.Namespace], float]


@contextmanager
def neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def prompt_flags(options: argparse.Namespace) -> list[str]:
    return [*document_flags(options), "--system", options.system, "--max-new-tokens", "40"]


def decoding(options: argparse.Namespace) -> float:
    """Tokens a second."""
    few = ["--limit", max(options.limit // 6, 1)]
    return float(mlp_cache(options, "run", *prompt_flags(options), *few)["decode_tokens_per_s"])


def collecting(options: argparse.Namespace) -> float:
    """Documents a second."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["collect", *prompt_flags(options), "-o", f"{folder}/capture"]
        return float(options.limit / seconds_of(lambda: mlp_cache(options, *arguments)))


def beside_neighbour(measure: Measure, options: argparse.Namespace) -> float:
    with neighbour():
        return measure(options)


def compare(label: str, measure: Measure, options: argparse.Namespace) -> None:
    def but(**changes: object) -> argparse.Namespace:
        return argparse.Namespace(**(vars(options) | changes))

    contenders: dict[str, Callable[[], float]] = {
        "beside a busy process": partial(beside_neighbour, measure, options),
        "the same on one thread": partial(beside_neighbour, measure, but(threads=1)),
        "alone": partial(measure, options),
    }
    if options.baseline:
        contenders["the baseline alone"] = partial(measure, but(program=options.baseline))
    figures = interleave(options, contenders)
    for name, values in figures.items():
        show(f"{label}, {name}", values)
    beside, single, alone, *baseline = figures.values()
    show_ratio("  all threads / one, beside a busy process", beside, single)
    if baseline:
        show_ratio("  alone / the baseline", alone, baseline[0])


def main() -> None:
    parser = make_parser(__doc__)
    add_document_flags(parser, limit=72)
    parser.add_argument("--system", default="You are a bank's support assistant.")
    parser.add_argument("--baseline", help="another mlp-cache")
    options = parser.parse_args()
    show_conditions(options)
    compare("run, tokens/s", decoding, options)
    compare("collect, documents/s", collecting, options)


if __name__ == "__main__":
    main()
