"""llama.cpp's own server on loopback, and the n-grams that it drafts from."""

import json
import socket
import struct
import subprocess
import time
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

LONGEST_NGRAM = 4


class Work(NamedTuple):
    tokens: float
    seconds: float


def write_ngrams(path: Path, documents: Iterable[tuple[list[int], int]]) -> None:
    """A lookup cache of each document's tokens from the given position on."""
    counts: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for tokens, first in documents:
        for position in range(first, len(tokens)):
            for order in range(1, min(LONGEST_NGRAM, position) + 1):
                counts[tuple(tokens[position - order : position])][tokens[position]] += 1
    with path.open("wb") as file:
        for context, followers in counts.items():
            numbers = [*context, *[-1] * (LONGEST_NGRAM - len(context)), len(followers)]
            numbers += [number for pair in followers.items() for number in pair]
            file.write(struct.pack(f"<{len(numbers)}i", *numbers))


def ask(address: str, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(address + path, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


@contextmanager
def serve(program: Path, flags: list[object], log: Path) -> Iterator[str]:
    """Yields its address once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    words = [program, *flags, "--host", "127.0.0.1", "--port", port]
    with (
        log.open("w") as output,
        subprocess.Popen([str(word) for word in words], stdout=output, stderr=output) as server,
    ):
        try:
            while server.poll() is None:
                try:
                    ask(address, "/health")
                    break
                except OSError:
                    time.sleep(0.1)
            else:
                raise RuntimeError(f"llama-server did not start; see {log}")
            yield address
        finally:
            server.terminate()


def decode(address: str, prompts: list[list[int]], most: int) -> Work:
    """Greedy answers, by the server's own clock, which leaves out the prompts and HTTP."""
    tokens = seconds = 0.0
    for prompt in prompts:
        body = {"prompt": prompt, "n_predict": most, "samplers": ["top_k"], "top_k": 1}
        timings = ask(address, "/completion", body)["timings"]
        seconds += timings["predicted_ms"] / 1000
        tokens += timings["predicted_ms"] / 1000 * (timings["predicted_per_second"] or 0)
    return Work(tokens, seconds)
