"""`mlp-cache collect` against Transformers writing the same answers, interleaved in one run.

`collect` is timed as a whole: it loads the model, tokenizes, answers, and stores every layer's
rows. Transformers only answers, with the model loaded and the prompts tokenized. It gets the
distinct prompts sorted by length, in left-padded batches, and the faster of its types on this CPU.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import common
import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM

Tokens = list[int]

PROMPT = 0
BATCH = 128
DTYPES = [torch.float32, torch.bfloat16]


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__, rounds=3)
    common.add_document_flags(parser, limit=512)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--system", default="You are a bank's support assistant.")
    parser.add_argument("--max-new-tokens", type=int, default=40)
    return parser.parse_args()


def read_conversations(capture: Path) -> list[tuple[Tokens, Tokens]]:
    """Each prompt and its answer, the shortest prompt first."""
    arrays = load_file(capture / "documents.safetensors")
    ends = np.cumsum(arrays["length"])[:-1]
    documents = zip(np.split(arrays["token"], ends), np.split(arrays["kind"], ends), strict=True)
    pairs = [
        (ids[kind == PROMPT].tolist(), ids[kind != PROMPT].tolist()) for ids, kind in documents
    ]
    return sorted(pairs, key=lambda pair: len(pair[0]))


@torch.inference_mode()
def generate(model: Any, prompts: list[Tokens], new_tokens: int) -> list[Tokens]:
    """An answer that ends early is padded."""
    answers = []
    for first in range(0, len(prompts), BATCH):
        batch = prompts[first : first + BATCH]
        length = max(map(len, batch))
        output = model.generate(
            torch.tensor([[0] * (length - len(ids)) + ids for ids in batch]),
            attention_mask=torch.tensor(
                [[0] * (length - len(ids)) + [1] * len(ids) for ids in batch]
            ),
            max_new_tokens=new_tokens,
            do_sample=False,
            pad_token_id=0,
        )
        answers += output[:, length:].tolist()
    return answers


def load_faster_model(name: str, prompts: list[Tokens]) -> Any:
    """By a few steps of one batch, after a step that warms the model up."""
    short = [ids[-2:] for ids in prompts[:BATCH]]

    def trial(model: Any) -> float:
        generate(model, short, 1)
        return common.seconds_of(partial(generate, model, short, 3))

    return min(
        (AutoModelForCausalLM.from_pretrained(name, dtype=each) for each in DTYPES), key=trial
    )


class Contest:
    """`collect` goes first in each round, and its capture gives Transformers the prompts."""

    def __init__(self, options: argparse.Namespace, capture: Path) -> None:
        self.options = options
        self.capture = capture
        self.model: Any = None
        self.same_answers = 0
        self.conversations: list[tuple[Tokens, Tokens]] = []

    def time_collect(self) -> float:
        options = self.options
        flags = [*common.document_flags(options), "-m", options.model, "--system", options.system]
        flags += ["--max-new-tokens", options.max_new_tokens, "-o", str(self.capture)]
        seconds = common.seconds_of(partial(common.mlp_cache, options, "collect", *flags))
        self.conversations = read_conversations(self.capture)
        shutil.rmtree(self.capture)
        return seconds

    def time_transformers(self) -> float:
        prompts = [prompt for prompt, _ in self.conversations]
        if self.model is None:
            self.model = load_faster_model(self.options.model, prompts)
        answers: list[Tokens] = []
        seconds = common.seconds_of(
            lambda: answers.extend(generate(self.model, prompts, self.options.max_new_tokens))
        )
        pairs = zip(self.conversations, answers, strict=True)
        self.same_answers = sum(ours == theirs[: len(ours)] for (_, ours), theirs in pairs)
        return seconds


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(options, Path(folder, "capture"))
        seconds = common.interleave(
            options, {"collect": contest.time_collect, "Transformers": contest.time_transformers}
        )
    common.show_conditions(options)
    print(
        f"{contest.same_answers} of {len(contest.conversations)} answers are the same; "
        f"Transformers ran in {contest.model.dtype}"
    )
    for name, values in seconds.items():
        common.show(f"Seconds, {name}", values)
    common.show_ratio("Ratio, Transformers / collect", seconds["Transformers"], seconds["collect"])


if __name__ == "__main__":
    main()
