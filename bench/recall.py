"""How many references a converted model and its original repeat, as they answer greedily.

It differs from `distill`'s own trial: the references have letters, lie scattered through the first
part of other text, and may be further back than any store reaches.
"""

import json
import random
import tempfile
from pathlib import Path
from typing import Any

from common import make_parser, mlp_cache
from transformers import AutoTokenizer

GOODS = ["lamp", "kettle", "ladder", "mirror", "blanket", "helmet", "guitar", "camera"]
GAP = 20  # tokens of text before each reference


def write_prompts(
    tokenizer: Any, filler: list[int], distance: int, draw: random.Random, path: Path
) -> list[str]:
    start = draw.randrange(len(filler) - distance - GAP * len(GOODS))
    codes = [
        f"{''.join(draw.sample('BDFHKMRTWZ', 2))}-{draw.randrange(1000, 10000)}" for _ in GOODS
    ]
    questions = [f"\nThe order for the {each} has the reference" for each in GOODS]
    ids = []
    for question, code in zip(questions, codes, strict=True):
        ids += filler[start : start + GAP] + tokenizer.encode(f"{question} {code}.\n")
        start += GAP
    ids += filler[start : start + distance]
    prompts = ({"input_ids": ids + tokenizer.encode(each)} for each in questions)
    path.write_text("".join(json.dumps(each) + "\n" for each in prompts))
    return codes


def main() -> None:
    parser = make_parser(__doc__, rounds=None)
    parser.add_argument("converted", nargs="+")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("-f", "--file", type=Path, required=True, help="from conversion_text.py")
    parser.add_argument("--distances", type=int, nargs="+", default=[3800, 7600])
    parser.add_argument("--texts", type=int, default=5)
    options = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    lines = options.file.read_text().splitlines()
    filler = tokenizer.encode("\n".join(json.loads(line)["text"] for line in lines), verbose=False)
    with tempfile.TemporaryDirectory() as folder:
        prompts = Path(folder) / "prompts.jsonl"
        for distance in options.distances:
            draw = random.Random(distance)
            right = dict.fromkeys([options.model, *options.converted], 0)
            for _ in range(options.texts):
                codes = write_prompts(tokenizer, filler, distance, draw, prompts)
                for model in right:
                    flags = ["-m", model, "-f", prompts, "--max-new-tokens", 8]
                    answers = mlp_cache(options, "run", *flags)["results"]
                    texts = (tokenizer.decode(each["ids"]).strip() for each in answers)
                    right[model] += sum(map(str.startswith, texts, codes))
            for model, count in right.items():
                print(f"{distance:6} tokens: {count:3} of {options.texts * len(GOODS)}  {model}")


if __name__ == "__main__":
    main()
