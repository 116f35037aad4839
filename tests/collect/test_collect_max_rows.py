"""--max-rows stores a sample of the rows that collect would otherwise store."""

from collections import Counter

import numpy as np
import pytest
from capture_reader import DATASETS, GENERATED, Collector
from tiny_models import make_llama, random_prompts

PROMPTS = [[7, 8, 9, *ids] for ids in random_prompts(1200)]
FLAGS = ["--max-new-tokens", 12, "--layers", 1]


@pytest.fixture(scope="module")
def collect(cli, tmp_path_factory):
    """Some of this model's answers end early."""
    folder = tmp_path_factory.mktemp("max_rows")
    make_llama(num_hidden_layers=2, eos_token_id=list(range(2, 16))).save_pretrained(folder / "m")
    return Collector(cli, folder / "m", folder)


@pytest.fixture(scope="module")
def whole(collect):
    return collect.of_ids(PROMPTS, *FLAGS)


def beginnings(capture):
    """A row is decided by the tokens up to its own."""
    return [tuple(capture.documents[d].tokens[: p + 1]) for d, p in capture.places]


def shares(capture):
    splits = [capture.documents[document].split for document, _ in capture.places]
    return np.bincount(splits, minlength=4) / len(splits)


@pytest.mark.parametrize("cap", [200, 3000, 13_000])
def test_the_rows_are_a_fair_sample_of_the_whole(collect, whole, cap):
    capture = collect.of_ids(PROMPTS, *FLAGS, "--max-rows", cap)
    assert 0.9 * cap <= capture.report["rows"] == len(capture.places) <= cap
    places = {tokens: row for row, tokens in enumerate(beginnings(whole))}
    rows = [places[tokens] for tokens in beginnings(capture)]
    assert len(set(rows)) == len(rows)
    ours, theirs = capture.layer(1), whole.layer(1)
    for name in DATASETS:
        assert ours[name].tobytes() == theirs[name][rows].tobytes()

    assert np.abs(shares(capture) - shares(whole)).max() <= 0.02
    generated = [each.kinds.count(GENERATED) / len(each.kinds) for each in (capture, whole)]
    assert abs(generated[0] - generated[1]) <= 0.08
    per_document = Counter(document for document, _ in capture.places)
    assert len(per_document) >= min(0.9 * cap, 500)
    numbers = {document.key: number for number, document in enumerate(whole.documents)}
    drawn = [numbers[document.key] for document in capture.documents]
    assert abs(np.mean(drawn) / len(numbers) - 0.5) <= 0.05

    counts = capture.report["documents"]
    assert counts["used"] + counts["dropped"] == counts["read"] == len(PROMPTS)
    assert capture.report["drop_reasons"] == {"not drawn under --max-rows": counts["dropped"]}
    assert counts["used"] == len(capture.documents)


def test_nothing_is_read_past_a_documents_last_row(collect):
    capture = collect.of_ids(
        random_prompts(40, shortest=200, longest=300), "--raw", "--max-rows", 30
    )
    assert 26 <= len(capture.places) <= 30
    last = dict(capture.places)
    assert [len(tokens) for tokens in capture.texts()] == [last[d] + 1 for d in range(len(last))]


def test_only_the_seed_changes_the_sample(collect):
    def sample(*flags):
        capture = collect.of_ids(PROMPTS, *FLAGS, "--max-rows", 500, *flags)
        return capture.documents, capture.places

    assert sample() == sample("--batch", 5, "--threads", 2) != sample("--seed", 1)


def test_a_cap_that_short_answers_stay_under_loses_nothing(collect, whole):
    cap = int(1.06 * len(whole.places))
    capture = collect.of_ids(PROMPTS, *FLAGS, "--max-rows", cap)
    assert capture.texts() != whole.texts()
    assert sorted(beginnings(capture)) == sorted(beginnings(whole))


@pytest.mark.parametrize("seed", range(3))
def test_each_system_prompt_and_each_part_of_a_conversation_has_its_share(collect, seed):
    sizes = {20: 2000, 21: 600, 22: 300, 23: 100}
    endings = iter(random_prompts(3000, shortest=27, longest=27))
    prompts = [[first, 5, 6, *next(endings)] for first, size in sizes.items() for _ in range(size)]
    capture = collect.of_ids(prompts, "--raw", "--layers", 1, "--max-rows", 3000, "--seed", seed)
    drawn = Counter(document.tokens[0] for document in capture.documents)
    # Independent draws would be off by 10 or so.
    for first, size in sizes.items():
        assert abs(drawn[first] - len(capture.documents) * size / 3000) <= 6
    thirds = np.bincount([(position - 3) // 9 for _, position in capture.places if position >= 3])
    assert thirds / thirds.sum() == pytest.approx([1 / 3] * 3, abs=0.03)
