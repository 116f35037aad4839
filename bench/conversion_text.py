"""Writes the running text on which docs/measurements.md trains its conversions.

Articles stay whole, since an exact memory learns only from what lies beyond its window.
"""

import argparse
import json
import re
from pathlib import Path

PROBLEMS = 300


def articles_of(path: Path) -> list[str]:
    """Of WikiText, without the spaces that its tokeniser put around punctuation."""
    text = re.sub(r" @(.)@ ", r"\1", path.read_text())
    text = re.sub(r" ([,.;:!?%)\]]|'s\b|' )", r"\1", text)
    text = re.sub(r"([(\[$]) ", r"\1", re.sub(r'" (.*?) "', r'"\1"', text))
    articles = (each.splitlines() for each in re.split(r"\n = (?=[^=])", text) if each.strip())
    return ["\n".join(line.strip(" =") for line in each if line.strip()) for each in articles]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wikitext", type=Path, required=True, help="a raw file of WikiText-2")
    parser.add_argument("--gsm8k", type=Path, help="GSM8K's train.jsonl")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()

    texts = articles_of(options.wikitext)
    lines = options.gsm8k.read_text().splitlines()[:PROBLEMS] if options.gsm8k else []
    for problem in map(json.loads, lines):
        answer = re.sub("<<.*?>>", "", problem["answer"])
        texts.append(f"Question: {problem['question']}\nAnswer: {answer}")
    options.output.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


if __name__ == "__main__":
    main()
