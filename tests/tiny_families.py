"""A small model of each architecture, made by Transformers, with every parameter random."""

import json

import numpy as np
import torch
import transformers
from engine_support import make_tokenizer
from PIL import Image
from tiny_models import STOP_TOKEN, VOCABULARY
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 44,
    "intermediate_size": 75,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 10,
    "max_position_embeddings": 1024,
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": STOP_TOKEN,
}
QWEN35 = DECODER | {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention"] * 2 + ["full_attention", "linear_attention"],
    "head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 10,
    "linear_value_head_dim": 21,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 50.0,
        "partial_rotary_factor": 0.75,
        "mrope_section": [4, 3, 2],
        "mrope_interleaved": True,
    },
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GPT2 = {"vocab_size": VOCABULARY, "n_embd": 44, "n_layer": 3, "n_head": 4, "n_inner": 75}
TEXT_MODELS = {
    "Llama 3": ("llama", DECODER | {"rope_parameters": LLAMA3_ROPE}),
    "Qwen2": ("qwen2", DECODER),
    "Qwen3": ("qwen3", DECODER | {"tie_word_embeddings": True}),
    "GPT-2": ("gpt2", GPT2 | {"bos_token_id": None, "eos_token_id": STOP_TOKEN}),
    "Qwen3.5": ("qwen3_5_text", QWEN35),
    "Qwen3.5, equal heads": (
        "qwen3_5_text",
        QWEN35
        | {"linear_num_value_heads": 2, "linear_key_head_dim": 32, "linear_value_head_dim": 64},
    ),
}
# These are spelled as published configs are, by Transformers 4, and lean on the same defaults.
# One window is shorter than a panel of keys, and one longer than a chunk.
UNSIZED_HEADS = {key: value for key, value in DECODER.items() if key != "head_dim"}
GEMMA3 = DECODER | {
    "model_type": "gemma3_text",
    "query_pre_attn_scalar": 7,
    "sliding_window": 5,
    "sliding_window_pattern": 2,
    "rope_theta": 900.0,
    "rope_local_base_freq": 30.0,
}
MISTRAL = DECODER | {"model_type": "mistral", "rope_theta": 500.0}
PHI4 = UNSIZED_HEADS | {"model_type": "phi3", "hidden_size": 64, "sliding_window": None}
LONGROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
    "long_factor": [1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
}
YARN = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
PUBLISHED_CONFIGS = {
    "Llama 3.2": DECODER
    | {"model_type": "llama", "tie_word_embeddings": True, "rope_theta": 500.0}
    | {"rope_scaling": {key: value for key, value in LLAMA3_ROPE.items() if key != "rope_theta"}},
    "Mistral 0.1": MISTRAL | {"sliding_window": 270},
    "Mistral Nemo": MISTRAL | {"sliding_window": None},
    "Gemma 3 1B": GEMMA3 | {"rope_scaling": None},
    "Gemma 3 4B": {
        "model_type": "gemma3",
        "eos_token_id": STOP_TOKEN,
        "text_config": {
            key: GEMMA3[key]
            for key in ["model_type", "vocab_size", "intermediate_size", "sliding_window"]
        }
        | {"hidden_size": 48, "num_hidden_layers": 6, "head_dim": 10}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        "vision_config": {"model_type": "siglip_vision_model", "image_size": 8, "patch_size": 4}
        | {"hidden_size": 8, "intermediate_size": 8}
        | {"num_attention_heads": 2, "num_hidden_layers": 1},
        "mm_tokens_per_image": 4,
    },
    "Phi-4": PHI4,
    "Phi-4-mini": PHI4
    | {"partial_rotary_factor": 0.75, "tie_word_embeddings": True, "sliding_window": 262144}
    | {"max_position_embeddings": 4096, "original_max_position_embeddings": 640}
    | {"rope_scaling": LONGROPE},
    "Phi-3": PHI4 | {"sliding_window": 20},
    "Qwen2 with YaRN and windows": DECODER
    | {"model_type": "qwen2", "max_position_embeddings": 128, "rope_scaling": YARN}
    | {"use_sliding_window": True, "sliding_window": 40, "max_window_layers": 1},
    "Qwen3 with YaRN's options": DECODER
    | {"model_type": "qwen3", "rope_theta": 50.0, "original_max_position_embeddings": 200}
    | {
        "rope_scaling": YARN
        | {"beta_fast": 9, "beta_slow": 2, "truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5}
    },
    "Qwen3.5 with YaRN": QWEN35
    | {"model_type": "qwen3_5_text"}
    | {
        "rope_parameters": QWEN35["rope_parameters"]
        | {"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.3}
    },
}
LEVELS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.5, 0.4]}


@torch.no_grad()
def randomised(model):
    """In place, to values that BF16 holds exactly."""
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        if weights.dim() > 1:
            weights.normal_(0, 0.5 if "conv1d" in name else 0.1)
        elif name.endswith("weight"):
            weights.add_(torch.rand_like(weights) - 0.5)  # a norm, which starts at 0 or at 1
        else:
            weights.uniform_(*((-4, 1) if "A_log" in name else (-0.5, 0.5)))
        weights.copy_(weights.bfloat16())
    return model.eval()


def make_text_model(name):
    kind, settings = TEXT_MODELS[name]
    config = transformers.AutoConfig.for_model(kind, **settings)
    return randomised(transformers.AutoModelForCausalLM.from_config(config))


def save_as_published(folder, name, **changes):
    text = json.dumps(PUBLISHED_CONFIGS[name] | changes)
    config = transformers.AutoConfig.for_model(**json.loads(text))
    model = randomised(transformers.AutoModelForCausalLM.from_config(config))
    model.save_pretrained(folder)
    (folder / "config.json").write_text(text)
    return model


def make_picture(width, height, seed=0):
    """Soft shapes under noise, so that a wrong filter and a wrong place both show."""
    draw = np.random.default_rng(seed)
    shapes = Image.fromarray(draw.integers(0, 200, (4, 4, 3), np.uint8)).resize((width, height))
    return Image.fromarray(np.array(shapes) + draw.integers(0, 28, (height, width, 3), np.uint8))


class TinyQwen35:
    """A token is 8 pixels wide."""

    flags = ["--chat-template", "qwen3.5"]

    def __init__(self, folder):
        self.folder = folder
        marks = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<think>", "</think>"]
        self.tokenizer = make_tokenizer(marks)
        start, end, self.placeholder, *_ = self.tokenizer.convert_tokens_to_ids(marks)
        tower = {"depth": 2, "hidden_size": 24, "num_heads": 2, "intermediate_size": 37}
        config = transformers.Qwen3_5Config(
            text_config=QWEN35 | {"vocab_size": len(self.tokenizer)},
            vision_config=tower
            | {"patch_size": 4, "num_position_embeddings": 25, "out_hidden_size": 44},
            image_token_id=self.placeholder,
            vision_start_token_id=start,
            vision_end_token_id=end,
        )
        self.model = randomised(transformers.Qwen3_5ForConditionalGeneration(config))
        self.processor = Qwen2VLImageProcessorPil(
            patch_size=4, size={"shortest_edge": 256, "longest_edge": 6400}, **LEVELS
        )
        for part in self.model, self.tokenizer, self.processor:
            part.save_pretrained(folder)

    def inputs(self, question, pictures, opening="<think>\n\n</think>\n\n", **options):
        """For a question that has <image> for each picture."""
        inputs = self.processor(pictures, return_tensors="pt", **options)
        for grid in inputs["image_grid_thw"]:
            pads = "<|image_pad|>" * int(grid.prod() // 4)
            question = question.replace("<image>", f"<|vision_start|>{pads}<|vision_end|>", 1)
        text = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{opening}"
        ids = torch.tensor([self.tokenizer.encode(text)])
        return {**inputs, "input_ids": ids, "mm_token_type_ids": (ids == self.placeholder).int()}


class SmolVlm:
    """Transformers' own processor, around a model in a folder."""

    flags = []

    def __init__(self, folder, model, processor):
        self.folder, self.model, self.processor = folder, model, processor
        self.tokenizer = processor.tokenizer

    def inputs(self, question, pictures, **options):
        text = f"<|im_start|>User:{question}<end_of_utterance>\nAssistant:"
        return dict(self.processor(text=text, images=pictures, return_tensors="pt", **options))


class TinySmolVlm(SmolVlm):
    """A tile is 24 pixels wide, and has nine tokens."""

    flags = ["--chat-template", "smolvlm"]

    def __init__(self, folder):
        marks = ["<image>", "<fake_token_around_image>", "<end_of_utterance>", "<global-img>"]
        tokenizer = make_tokenizer(marks)
        tower = {"hidden_size": 22, "intermediate_size": 37, "num_attention_heads": 2}
        config = transformers.Idefics3Config(
            text_config=DECODER | {"model_type": "llama", "vocab_size": len(tokenizer)},
            vision_config=tower | {"num_hidden_layers": 2, "image_size": 24, "patch_size": 4},
            image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
            pad_token_id=None,
        )
        model = randomised(transformers.Idefics3ForConditionalGeneration(config))
        images = Idefics3ImageProcessorPil(
            size={"longest_edge": 72}, max_image_size={"longest_edge": 24}, **LEVELS
        )
        processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=9)
        for part in model, processor:
            part.save_pretrained(folder)
        super().__init__(folder, model, processor)
