"""Times `serve` with one client and with several, and how long a large prompt stalls a stream."""

import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, pairwise
from statistics import median
from typing import Any

from common import interleave, make_parser, seconds_of, serve, show, show_conditions, show_ratio

ANSWER_TOKENS = 64
# Each question begins in its own way, so that the prefix cache saves no more than on real traffic.
NUMBERS = count()


def ask(url: str, question: str, tokens: int, stream: bool = False) -> Any:
    messages = [{"role": "user", "content": f"Ticket {next(NUMBERS)}. {question}"}]
    body = {"messages": messages, "max_tokens": tokens, "ignore_eos": True, "stream": stream}
    headers = {"Content-Type": "application/json"}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))


def throughput(url: str, clients: int) -> float:
    """Tokens a second, prompts' time included."""

    def client(_: int) -> None:
        for _ in range(2):
            ask(url, "Where is my card?", ANSWER_TOKENS).read()

    with ThreadPoolExecutor(clients) as pool:
        seconds = seconds_of(lambda: list(pool.map(client, range(clients))))
    return 2 * clients * ANSWER_TOKENS / seconds


def stall(url: str, chunk: int) -> tuple[float, float, float]:
    """In milliseconds: a stream's longest wait beside a large prompt, a chunk's mean, and all."""
    large = partial(ask, url, "card " * 2000, 1)
    began = time.perf_counter()
    tokens = json.load(large())["usage"]["prompt_tokens"]
    alone = 1000 * (time.perf_counter() - began)
    with ask(url, "Tell a long story.", 1000, stream=True) as events, ThreadPoolExecutor() as pool:
        reading = pool.submit(lambda: large().read())
        times = [time.perf_counter()]
        for _ in events:
            times.append(time.perf_counter())
            if reading.done():
                break
    longest = 1000 * max(later - earlier for earlier, later in pairwise(times))
    return longest, alone * chunk / tokens, alone


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--chunk", type=int, default=64)
    options = parser.parse_args()
    show_conditions(options)
    with serve(options, "--chunk", options.chunk) as address:
        url = f"{address}/v1/chat/completions"
        sizes = {"One client": 1, f"{options.clients} clients": options.clients}
        figures = interleave(options, {k: partial(throughput, url, n) for k, n in sizes.items()})
        stalls = [stall(url, options.chunk) for _ in range(min(options.rounds, 3))]
    for name, values in figures.items():
        show(f"{name}, tokens/s", values)
    one, many = figures.values()
    show_ratio("  together / alone", many, one)
    longest, chunk, whole = (median(column) for column in zip(*stalls, strict=True))
    print(f"A prompt of 2,000 tokens takes {whole:.0f} ms, and its mean chunk {chunk:.0f} ms.")
    print(f"Beside it, a stream waited {longest:.0f} ms at most.")


if __name__ == "__main__":
    main()
