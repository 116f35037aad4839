"""Reads and tokenizes files of one size and of ten times that, and compares time and peak memory.

The model runs only 100 rows, so that reading is most of the work. The long line and the long word
pass its context, and are dropped; at the smaller size they are tokenized first.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from common import command_line, make_parser

QUESTION = "Where is my card?"


def words(size: int) -> str:
    draw = random.Random(0)
    return " ".join("".join(draw.choices("etaoinshr", k=5)) for _ in range(size // 6))


def lines(size: int) -> list[str]:
    text = words(size)
    return [text[first : first + 120].strip() for first in range(0, len(text), 120)]


def records(*documents: Mapping[str, object]) -> str:
    return "".join(json.dumps(each) + "\n" for each in [{"text": QUESTION}, *documents])


SHAPES: dict[str, Callable[[int], str]] = {
    "many rows.csv": lambda size: "text\n" + "\n".join(lines(size)),
    "many records.jsonl": lambda size: records(*({"text": line} for line in lines(size))),
    "one line.txt": lambda size: f"{QUESTION}\n{words(size)}",
    "one word.txt": lambda size: f"{QUESTION}\n{words(size).replace(' ', 'e')}",
    "one blank.txt": lambda size: f"{QUESTION}\na{' ' * size}b",
    "one accent.txt": lambda size: f"{QUESTION}\na" + "\u0323\u0301" * (size // 4),
    "one cell.csv": lambda size: f'text\n{QUESTION}\n"' + "\n".join(lines(size)) + '"',
    "many columns.csv": lambda size: f"text,{words(size).replace(' ', ',')}\n{QUESTION}",
    "many keys.jsonl": lambda size: records(dict.fromkeys([*words(size).split(), "text"], "a")),
    "many turns.jsonl": lambda size: records(
        {"messages": [{"role": "user", "content": line} for line in lines(size)]}
    ),
}


def measure(options: argparse.Namespace, path: Path) -> tuple[float, float]:
    """Seconds of processor time, and MiB."""
    arguments = ["collect", "-f", path, "--max-rows", 100, "--layers", 0, "--max-new-tokens", 1]
    command = command_line(options, *arguments, "--force", "-o", path.with_suffix(".capture"))
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{path.name} failed after {time.monotonic() - began:.0f} s")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = make_parser(__doc__, rounds=None)
    parser.add_argument("--bytes", type=int, default=2_000_000)
    parser.set_defaults(threads=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, make in SHAPES.items():
            path = Path(folder, name)
            figures = []
            for size in options.bytes, 10 * options.bytes:
                path.write_text(make(size))
                figures.append("{:6.1f} s {:6.0f} MiB".format(*measure(options, path)))
            print(f"{name:20}", *figures, flush=True)


if __name__ == "__main__":
    main()
