"""Writes the synthetic support-desk workload from support_desk_phrases.toml."""

import argparse
import csv
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import tomllib

FOLDER = Path(__file__).resolve().parent
SEED = 1
SPLIT_SIZES = {"train": 1500, "test": 200}
ATTEMPTS = 1000

OPENER_RATE = 0.35
CONTEXT_RATE = 0.3
CLOSER_RATE = 0.3
LOWER_CASE_RATE = 0.15
TYPO_RATE = 0.12

Item = TypeVar("Item")


@dataclass(frozen=True)
class Phrases:
    openers: list[str]
    closers: list[str]
    slots: dict[str, list[str]]
    topics: dict[str, dict[str, list[str]]]  # a topic's "context", "train" and "test"


class Dice:
    """Draws only on Random.random, the one sequence that Python keeps from release to release."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def chance(self, rate: float) -> bool:
        return self._random.random() < rate

    def pick(self, items: Sequence[Item]) -> Item:
        return items[int(self._random.random() * len(items))]

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return sorted(items, key=lambda _: self._random.random())


def add_typo(text: str, dice: Dice) -> str:
    """Drops, doubles or swaps a letter inside a word."""
    places = [match.start() for match in re.finditer(r"(?<=[a-z]{2})[a-z](?=[a-z])", text)]
    if not places:
        return text
    place = dice.pick(places)
    first, second = text[place], text[place + 1]
    slip = dice.pick([second, first + first + second, second + first])
    return text[:place] + slip + text[place + 2 :]


def compose(core: str, contexts: list[str], phrases: Phrases, dice: Dice) -> str:
    sentences = [core]
    if dice.chance(CONTEXT_RATE):
        sentences.insert(dice.pick([0, 1]), dice.pick(contexts))
    if dice.chance(OPENER_RATE):
        sentences.insert(0, dice.pick(phrases.openers))
    if dice.chance(CLOSER_RATE):
        sentences.append(dice.pick(phrases.closers))
    values = {slot: dice.pick(choices) for slot, choices in phrases.slots.items()}
    text = " ".join(sentences).format(order=dice.pick(range(10_000, 100_000)), **values)
    if dice.chance(LOWER_CASE_RATE):
        text = text.lower().replace("'", "").rstrip(".?!")
    return add_typo(text, dice) if dice.chance(TYPO_RATE) else text


def generate(split: str, phrases: Phrases, dice: Dice) -> list[tuple[str, str]]:
    """Distinct (question, topic) rows that use the split's phrasings in turn."""
    cores = dice.shuffled(
        [(core, topic) for topic, parts in phrases.topics.items() for core in parts[split]]
    )
    rows: dict[str, tuple[str, str]] = {}
    for index in range(SPLIT_SIZES[split]):
        core, topic = cores[index % len(cores)]
        for _ in range(ATTEMPTS):
            text = compose(core, phrases.topics[topic]["context"], phrases, dice)
            letters = re.sub(r"\W", "", text.lower())
            if letters not in rows:
                rows[letters] = (text, topic)
                break
        else:
            raise SystemExit(f"no new question comes from {core!r}; add phrases or slot values")
    return dice.shuffled(list(rows.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=FOLDER / "support_desk")
    output: Path = parser.parse_args().output
    with (FOLDER / "support_desk_phrases.toml").open("rb") as source:
        phrases = Phrases(**tomllib.load(source))
    dice = Dice(SEED)
    output.mkdir(parents=True, exist_ok=True)
    for split in SPLIT_SIZES:
        rows = generate(split, phrases, dice)
        with (output / f"{split}.csv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, lineterminator="\n").writerows([("text", "topic"), *rows])


if __name__ == "__main__":
    main()
