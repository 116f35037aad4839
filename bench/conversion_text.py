"""Writes the mixed running text on which docs/measurements.md trains its conversions.

A student follows its teacher only on the kinds of text that it has read. So half of this is the
teacher's own writing, which is the nearest thing to what the teacher learnt from.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH = 128


def paragraphs_of(path: Path) -> list[str]:
    """Of WikiText, without the spaces that its tokeniser put around punctuation."""
    text = re.sub(r" @(.)@ ", r"\1", path.read_text())
    text = re.sub(r" ([,.;:!?%)\]]|'s\b|' )", r"\1", text)
    text = re.sub(r"([(\[$]) ", r"\1", re.sub(r'" (.*?) "', r'"\1"', text))
    return [line.strip() for line in text.splitlines() if len(line) > 300]


def continued(model: Any, tokenizer: Any, openings: list[str], tokens: int) -> Iterator[str]:
    openings = sorted(openings, key=len)
    for first in range(0, len(openings), BATCH):
        inputs = tokenizer(openings[first : first + BATCH], return_tensors="pt", padding=True)
        ids = model.generate(**inputs, max_new_tokens=tokens, do_sample=True, top_k=50)
        yield from tokenizer.batch_decode(ids, skip_special_tokens=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wikitext", type=Path, required=True, help="a raw file of WikiText-2")
    parser.add_argument("--gsm8k", type=Path, required=True, help="GSM8K's train.jsonl")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()

    torch.manual_seed(0)
    draw = random.Random(0)
    loader: Any = AutoModelForCausalLM
    model = loader.from_pretrained(options.model, dtype=torch.bfloat16)
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model, padding_side="left")
    words = [word[1:] for word in tokenizer.get_vocab() if re.fullmatch("Ġ[A-Z][a-z]{2,}", word)]
    paragraphs = paragraphs_of(options.wikitext)
    draw.shuffle(paragraphs)
    passages = [f"{text}\nQuestion:" for text in paragraphs if len(text) < 700][: 3 * BATCH]
    problems = [json.loads(line) for line in options.gsm8k.read_text().splitlines()]

    texts = [text for text in paragraphs if len(text) >= 700][:500]
    for problem in draw.sample(problems, 300):
        answer = re.sub("<<.*?>>", "", problem["answer"])
        texts.append(f"Question: {problem['question']}\nAnswer: {answer}")
    texts += continued(model, tokenizer, draw.sample(sorted(words), 12 * BATCH), 112)
    texts += continued(model, tokenizer, 2 * BATCH * ["Question:"], 64)
    texts += continued(model, tokenizer, passages, 40)
    options.output.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


if __name__ == "__main__":
    main()
