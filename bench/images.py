"""Reading prompts with images, against Transformers, interleaved in one run.

Each side decodes and resizes the image, runs the tower and reads the prompt, one at a time.
The ratio is against the faster of Transformers' two types.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path
from typing import Any

import common
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor


def parse_arguments() -> argparse.Namespace:
    parser = common.make_parser(__doc__)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--question", default="What is in this image?")
    parser.add_argument("--image-splitting", choices=["on", "off"], default="off")
    return parser.parse_args()


def engine_speed(options: argparse.Namespace) -> float:
    flags = ["-m", options.model, "--question", options.question, "--max-new-tokens", 1]
    flags += ["--image-splitting", options.image_splitting]
    files = [word for path in options.images for word in ("-f", path)]
    return float(common.mlp_cache(options, "run", *flags, *files)["prefill_tokens_per_s"])


@torch.inference_mode()
def transformers_speed(options: argparse.Namespace, model: Any, processor: Any) -> float:
    parts = [{"type": "image"}, {"type": "text", "text": options.question}]
    turns = [{"role": "user", "content": parts}]
    text = processor.apply_chat_template(turns, add_generation_prompt=True)
    splits = options.image_splitting == "on"
    tokens, began = 0, time.perf_counter()
    for path in options.images:
        picture = Image.open(path).convert("RGB")
        inputs = processor(
            text=text, images=[picture], do_image_splitting=splits, return_tensors="pt"
        )
        model(**inputs.to(model.dtype), logits_to_keep=1)
        tokens += inputs["input_ids"].numel()
    return tokens / (time.perf_counter() - began)


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    processor = AutoProcessor.from_pretrained(options.model)  # type: ignore[no-untyped-call]
    peers = {}
    for dtype in "float32", "bfloat16":
        model = AutoModelForImageTextToText.from_pretrained(options.model, dtype=dtype)
        peers[f"Transformers {dtype}"] = partial(transformers_speed, options, model, processor)
        peers[f"Transformers {dtype}"]()  # its first call is slow
    speeds = common.interleave(options, {"mlp-cache": partial(engine_speed, options), **peers})
    common.show_conditions(options)
    print("Prefill, tokens a second")
    for name, values in speeds.items():
        common.show(name, values)
    best = max(peers, key=lambda name: statistics.median(speeds[name]))
    common.show_ratio(f"mlp-cache / {best}", speeds["mlp-cache"], speeds[best])


if __name__ == "__main__":
    main()
