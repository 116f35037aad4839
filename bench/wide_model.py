"""Decoding with Qwen3.5-9B's widths and four layers, as a share of the memory's speed.

The weights are random, and take 5.8 GB in FOLDER. Three layers are Gated DeltaNet and one is
attention, as in each four of the real model. The head and the vocabulary have their real size.
"""

import json
from pathlib import Path

import common
import torch
from transformers import AutoConfig, AutoModelForCausalLM

SIZES = {
    "vocab_size": 248_320,
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 4,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "tie_word_embeddings": False,
}


@torch.no_grad()
def save_model(folder: Path) -> None:
    """A million random values, over and over, since three billion take minutes to draw."""
    torch.manual_seed(0)
    values = 0.02 * torch.randn(1_000_003, dtype=torch.bfloat16)
    config = AutoConfig.for_model("qwen3_5_text", dtype="bfloat16", **SIZES)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    for weights in model.to_empty(device="cpu").parameters():
        for part in weights.view(-1).split(len(values)):
            part.copy_(values[: len(part)])
    model.save_pretrained(folder, max_shard_size="3GB")


def main() -> None:
    parser = common.make_parser(__doc__, rounds=3)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if not (options.folder / "config.json").exists():
        save_model(options.folder)
    prompts = options.folder / "prompts.jsonl"
    records = [{"input_ids": list(range(first, first + 64))} for first in range(options.rounds)]
    prompts.write_text("".join(json.dumps(record) + "\n" for record in records))
    common.show_conditions(options)
    for weights in "bf16", "int8":
        flags = ["-m", options.folder, "-f", prompts, "--max-new-tokens", 24, "--weights", weights]
        report = common.mlp_cache(options, "bench", *flags, "--rounds", options.rounds)
        prefill, decode = (report["original"][phase] for phase in ("prefill", "decode"))
        print(
            f"{weights}: prefill {prefill['tokens_per_s']['overall']:.0f} and decoding "
            f"{decode['tokens_per_s']['overall']:.1f} tokens a second, which is "
            f"{decode['bytes_per_s'] / report['memory_bytes_per_s']:.0%} "
            f"of {report['memory_bytes_per_s'] / 1e9:.1f} GB a second"
        )


if __name__ == "__main__":
    main()
