"""A step of the pure form's Stage B against the same in PyTorch, in F32 and with BF16 autocast.

PyTorch trains the model that `distill` saved: the same parts, loss, clipping and AdamW, with sparse
gradients for the tables. Both have the teacher's targets beforehand. The tokens are random.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import torch
from common import interleave, make_parser, mlp_cache, seconds_of, show, show_conditions, show_ratio
from transformers import AutoModelForCausalLM

TOP = 64


class Trainer:
    def __init__(self, folder: Path, layers: list[int], length: int) -> None:
        loader: Any = AutoModelForCausalLM
        self.model = loader.from_pretrained(folder, dtype=torch.float32, trust_remote_code=True)
        self.model.requires_grad_(False)
        self.model.engram.requires_grad_(True)
        for layer in layers:
            self.model.get_decoder().layers[layer].linear_attn.requires_grad_(True)
        tables = [engram.tables for engram in self.model.engram.values()]
        for table in tables:
            table.sparse = True
        self.dense = [
            weights
            for name, weights in self.model.named_parameters()
            if weights.requires_grad and "tables" not in name
        ]
        self.optimisers = [
            torch.optim.AdamW(self.dense, 1e-5, fused=True),
            torch.optim.SparseAdam([table.weight for table in tables], 1e-5),
        ]
        self.tokens = torch.randint(self.model.config.vocab_size, (1, length))
        with torch.no_grad():
            self.chances, self.top = self.model(self.tokens).logits[0].softmax(-1).topk(TOP)

    def step(self, autocast: bool) -> None:
        with torch.autocast("cpu", enabled=autocast):
            logits = self.model(self.tokens, use_cache=False).logits[0]
        logs = logits.float().log_softmax(-1)
        picked = logs.gather(-1, torch.cat([self.top, self.tokens.roll(-1).T], -1))
        ours = picked[:, :TOP]
        rest = (1 - self.chances.sum(-1)) * (1 - ours.exp().sum(-1)).clamp(min=1e-9).log()
        loss = -((self.chances * ours).sum(-1) + rest + 0.1 * picked[:, TOP]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.dense, 1)
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()

    def speed(self, steps: int, autocast: bool) -> float:
        self.step(autocast)  # warms up
        seconds = [seconds_of(lambda: self.step(autocast)) for _ in range(steps)]
        return self.tokens.numel() / statistics.mean(seconds)


def race(options: argparse.Namespace, folder: Path) -> None:
    documents = torch.randint(3, 200, (options.steps + 1, options.length)).tolist()
    file = folder / "documents.jsonl"
    file.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in documents))
    flags = ["-m", options.model, "-f", file, "--max-new-tokens", 0, "--layers", options.layers]
    flags += ["--length", options.length, "--steps", options.steps, "--layer-steps", 0]
    flags += ["--pure", "--engram-layers", "1,15", "--context", options.length]

    def ours(name: str) -> Any:
        more = ["--device", "cpu", "--no-trials", "--force", "-o", folder / name]
        return mlp_cache(options, "distill", *flags, *more)

    layers = [each["layer"] for each in ours("peer")["layers"]]
    trainer = Trainer(folder / "peer", layers, options.length)
    figures = interleave(
        options,
        {
            "ours": lambda: float(ours("ours")["tokens_per_s"]),
            "PyTorch in F32": lambda: trainer.speed(options.steps, autocast=False),
            "PyTorch with autocast": lambda: trainer.speed(options.steps, autocast=True),
        },
    )
    show_conditions(options)
    for name, speeds in figures.items():
        show(f"{name}, tokens a second", speeds)
    for name in list(figures)[1:]:
        show_ratio(f"ours against {name}", figures["ours"], figures[name])


def main() -> None:
    parser = make_parser(__doc__, rounds=3)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--layers", default="3,7,11,15,19,23,27")
    parser.add_argument("--length", type=int, default=256)
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        race(options, Path(folder))


if __name__ == "__main__":
    main()
