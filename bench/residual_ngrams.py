"""How much of a converted model's error a table of n-grams could take away.

After each of some layers, it averages the teacher's state minus the student's by the last one, two
and three tokens, each order on what the lower ones leave. That is the best start that Engram's
tables could have. It then adds those means on held-out text.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

PRIOR_COUNT = 8  # a mean is shrunk as if it had also seen these many zeros
Table = dict[tuple[int, ...], Tensor]


def run(model: Any, tokens: Tensor, layers: list[int], added: dict[int, Tensor]) -> Any:
    """The logarithms of every fourth position's chances, and the states after the layers."""
    states: dict[int, Tensor] = {}

    def see(layer: int, state: Tensor) -> Tensor:
        states[layer] = state[0]
        return state + added.get(layer, 0)

    decoder = model.get_decoder()
    hooks = [
        decoder.layers[each].register_forward_hook(lambda _, __, out, at=each: see(at, out))
        for each in layers
    ]
    hooks.append(decoder.norm.register_forward_hook(lambda _, __, out: out[:, 3::4]))
    logs = model(tokens[None], use_cache=False).logits[0].log_softmax(-1)
    for hook in hooks:
        hook.remove()
    return logs, states


def ngrams(windows: Tensor, order: int) -> list[tuple[int, ...]]:
    padded = torch.nn.functional.pad(windows, (order - 1, 0), value=-1)
    return list(map(tuple, padded.unfold(1, order, 1).flatten(0, 1).tolist()))


def look_up(table: Table, keys: list[tuple[int, ...]]) -> Tensor:
    zeros = torch.zeros_like(next(iter(table.values())))
    return torch.stack([table.get(key, zeros) for key in keys])


def fit(windows: Tensor, errors: Tensor) -> list[Table]:
    # A few states are hundreds of times the others, and would own their n-grams.
    sizes = errors.norm(dim=1, keepdim=True)
    errors = errors * (sizes <= sizes.quantile(0.99))
    tables = []
    for order in 1, 2, 3:
        keys, rows = ngrams(windows, order), defaultdict(list)
        for row, key in enumerate(keys):
            rows[key].append(row)
        tables.append(
            {key: errors[own].sum(0) / (len(own) + PRIOR_COUNT) for key, own in rows.items()}
        )
        errors = errors - look_up(tables[-1], keys)
    return tables


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("converted")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("-f", "--file", type=Path, required=True, help="from conversion_text.py")
    parser.add_argument("--layers", type=int, nargs="+", default=[1, 15, 28])
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--windows", type=int, default=40, help="of which four are held out")
    options = parser.parse_args()

    loader: Any = AutoModelForCausalLM
    teacher, student = (
        loader.from_pretrained(each, dtype=torch.float32, trust_remote_code=True)
        for each in (options.model, options.converted)
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    texts = (json.loads(line)["text"] for line in options.file.read_text().splitlines())
    encoded = (tokenizer.encode(text, verbose=False)[: options.context] for text in texts)
    windows = torch.tensor([ids for ids in encoded if len(ids) == options.context])
    held_out, training = windows[:4], windows[4 : options.windows]

    errors = defaultdict(list)
    for tokens in training:
        theirs, ours = (run(each, tokens, options.layers, {})[1] for each in (teacher, student))
        for layer in options.layers:
            errors[layer].append(theirs[layer] - ours[layer])
    tables = {layer: fit(training, torch.cat(each)) for layer, each in errors.items()}

    sums: dict[str, float] = defaultdict(float)
    for tokens in held_out:
        targets = run(teacher, tokens, [], {})[0]
        variants: dict[str, dict[int, Tensor]] = {"as it is": {}}
        for layer, own in tables.items():
            means = (look_up(each, ngrams(tokens[None], n)) for n, each in enumerate(own, 1))
            variants[f"with the means after layer {layer}"] = {
                layer: torch.stack(list(means)).sum(0)
            }
        for name, added in variants.items():
            logs = run(student, tokens, options.layers, added)[0]
            sums[name] += float((targets.exp() * (targets - logs)).sum(-1).mean())
    print(f"Held-out KL, with means from {training.numel()} tokens")
    for name, total in sums.items():
        print(f"{total / len(held_out):8.4f}  {name}")


if __name__ == "__main__":
    main()
