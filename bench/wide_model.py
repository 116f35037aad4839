"""A model of Qwen3.5-9B's shape with random weights, beside the peers of bench/peers.py.

Of each four layers, three are Gated DeltaNet and one is attention. Four take 5.8 GB in FOLDER, and
the real model's 32 take 18 GB. On a GPU, give --device cuda --layers 32 --context 4096.
"""

import json
from pathlib import Path

import common
import peers
import torch
from transformers import AutoConfig, AutoModelForCausalLM

SIZES = {
    "hidden_size": 4096,
    "intermediate_size": 12_288,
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
def save_model(folder: Path, layers: int, vocabulary: int) -> None:
    """A million random values, over and over, since three billion take minutes to draw."""
    torch.manual_seed(0)
    values = 0.02 * torch.randn(1_000_003, dtype=torch.bfloat16)
    config = AutoConfig.for_model(
        "qwen3_5_text", dtype="bfloat16", num_hidden_layers=layers, vocab_size=vocabulary, **SIZES
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    for weights in model.to_empty(device="cpu").parameters():
        for part in weights.view(-1).split(len(values)):
            part.copy_(values[: len(part)])
    model.save_pretrained(folder, max_shard_size="3GB")


def main() -> None:
    parser = common.make_parser(__doc__, rounds=3)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--vocabulary", type=int, default=248_320)
    parser.add_argument("--context", type=int, default=512, help="the prompt's tokens")
    peers.add_peer_flags(parser)
    parser.set_defaults(column=None, limit=1, system=None, raw=False)
    options = parser.parse_args()
    model = options.folder / f"qwen35-{options.layers}-{options.vocabulary}"
    if not (model / "config.json").exists():
        save_model(model, options.layers, options.vocabulary)
    options.model, options.file = str(model), options.folder / "prompt.jsonl"
    options.file.write_text(json.dumps({"input_ids": list(range(options.context))}) + "\n")
    peers.compare(options)


if __name__ == "__main__":
    main()
