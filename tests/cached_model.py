"""The cached model, as Transformers and the NumPy reader make it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from tiny_models import STOP_TOKEN, make_llama
from tiny_pipeline import NEW_TOKENS, TAU

PATIENCE = 8
WINDOW = 32


def count_calls(layer, generated, hit, error, tau=TAU):
    counts = Counter({("violations", layer): int((error[hit] > tau).sum())})
    for kind, rows in ("prompt", ~generated), ("generated", generated):
        for group in kind, "combined", "other", layer:
            counts["calls", group] += int(rows.sum())
            counts["hits", group] += int(hit[rows].sum())
    return counts


@dataclass
class Pass:
    log_probabilities: np.ndarray
    counts: Counter
    errors: dict  # for each cached layer and position; NaN for a miss
    margin: float  # the least of any decision: a lookup, a violation or the likeliest token
    work: Counter  # apart from the counts, since it may be negative


class CachedModel:
    """Transformers, with the reader in front of some of its MLPs."""

    def __init__(self, table, layers, patience=PATIENCE, **shape):
        self.model, self.table, self.layers = make_llama(**shape), table, layers
        self.patience = patience
        for layer, block in enumerate(self.model.model.layers):
            block.post_attention_layernorm.register_forward_pre_hook(self._note_residual)
            block.mlp.register_forward_hook(lambda _, x, y, layer=layer: self._answer(layer, *x, y))

    def _note_residual(self, _, inputs):
        self.residual = inputs[0]

    def _answer(self, layer, x, y):
        positions = np.arange(x.shape[1])
        hit, error = np.zeros(len(positions), bool), np.zeros(len(positions))
        tau = TAU
        if layer in self.layers:
            answers = self.table.layers[layer].lookup(x[0].numpy())
            tau = self.table.layers[layer].manifest["tau"]
            sinks = 4 if self.table.config["prompt"]["raw"] else 1
            first = sinks if self.table.config["cache_prompt"] else max(sinks, self.prompt_length)
            asked = (positions >= first) & (self.misses < self.patience)
            hit = answers.hit & asked
            self._add_recent(layer, hit)
            partial = self._answer_misses(layer, x[0], y[0], answers, asked)
            self.misses = np.where(hit, 0, self.misses + ~partial)
            energy = ((self.residual + y)[0] ** 2).sum(1).numpy()
            error = ((answers.outputs - y[0].numpy()) ** 2).sum(1) / energy
            self.margin = min(self.margin, np.fmin(answers.margin, abs(error / tau - 1)).min())
            self.errors[layer] = np.where(hit, error, np.nan)
            y[0, hit] = torch.from_numpy(answers.outputs[hit]).float()
        self.counts += count_calls(layer, positions >= self.prompt_length, hit, error, tau)

    def _add_recent(self, layer, hit):
        tuned = self.table.layers[layer].manifest["other"]
        generated = np.arange(len(hit)) >= self.prompt_length
        usual = generated * tuned["tune_hits"] / max(tuned["tune_rows"], 1)
        for sums, values in zip(self.recent, (hit & generated, usual), strict=True):
            sums += np.convolve(values, np.ones(WINDOW))[: len(hit)]

    def _answer_misses(self, layer, x, y, answers, asked):
        """Counts each row's work, and returns which are partial hits."""
        mlp = self.model.model.layers[layer].mlp
        matrices = [
            each.weight.double().numpy() for each in (mlp.gate_proj, mlp.up_proj, mlp.down_proj)
        ]
        partial = np.zeros(len(x), bool)
        self.familiarity = np.minimum((self.recent[0] + 2) / (self.recent[1] + 2) / 0.7, 1) ** 2
        for row in np.flatnonzero(asked):
            is_generated = row >= self.prompt_length
            saved = answers.hit[row] - answers.multiply_adds[row] / (3 * matrices[0].size)
            if is_generated and not answers.hit[row]:
                vectors = (each[row].double().numpy() for each in (x, self.residual[0]))
                found = self.table.layers[layer].partial_hit(
                    answers.region[row], *vectors, matrices, self.familiarity[row]
                )
                if found:
                    y[row], partial[row] = torch.from_numpy(found[0]), True
                    saved += found[1]
            for group in "combined", "generated" if is_generated else "prompt":
                self.work.update({("saved", group): saved, ("partial", group): int(partial[row])})
        return partial

    @torch.no_grad()
    def read(self, tokens, prompt_length):
        self.prompt_length, self.counts, self.margin = prompt_length, Counter(), np.inf
        self.misses, self.errors, self.work = 0, {}, Counter()
        self.recent = np.zeros((2, len(tokens)))  # hits, and the usual number
        logits = self.model(torch.tensor([tokens]), use_cache=False).logits[0].double()
        best = logits.topk(2).values
        margin = min(self.margin, (best[:, 0] - best[:, 1]).min().item())
        return Pass(logits.log_softmax(1).numpy(), self.counts, self.errors, margin, self.work)

    def answer(self, prompt):
        """The greedy answer, and the pass that chose its last token."""
        ids = []
        while len(ids) < NEW_TOKENS and STOP_TOKEN not in ids:
            last = self.read(prompt + ids, len(prompt))
            ids.append(int(last.log_probabilities[-1].argmax()))
        return ids, last
