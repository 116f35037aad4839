"""Small Llama models with random weights, made and saved by Transformers."""

import json
import random

import torch
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY = 200
STOP_TOKEN = 2


def make_llama(seed=0, **changes):
    """An F32 model whose weights BF16 holds exactly. No size is a multiple of a vector's."""
    config = {
        "vocab_size": VOCABULARY,
        "hidden_size": 44,
        "intermediate_size": 75,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 10,
        "max_position_embeddings": 512,
        "initializer_range": 0.1,
        "eos_token_id": STOP_TOKEN,
    }
    torch.manual_seed(seed)
    model = LlamaForCausalLM(LlamaConfig(**config | changes)).eval()
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if "norm" in name:
                weights.uniform_(0.5, 1.5)
            weights.copy_(weights.bfloat16())
    return model


def random_prompts(count, seed=0, shortest=4, longest=12, vocabulary=VOCABULARY):
    draw = random.Random(seed)
    return [
        [draw.randrange(STOP_TOKEN + 1, vocabulary) for _ in range(draw.randint(shortest, longest))]
        for _ in range(count)
    ]


def write_prompts(path, prompts):
    path.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in prompts))
    return path
