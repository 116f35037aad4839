"""What collect stores, against forward hooks and docs/formats."""

import hashlib
import random
import re

import numpy as np
import pytest
from capture_reader import (
    DATASETS,
    GENERATED,
    PROMPT,
    Collector,
    assert_rows_match,
    file_bytes,
    split_of_sequence,
)
from engine_support import greedy, id_lines, json_lines
from numpy_reader import sequence_key
from processor import ISAS, swept
from tiny_models import VOCABULARY, make_llama, random_prompts, write_prompts

UNEVEN = [[9], *random_prompts(20, longest=40), *random_prompts(1, shortest=400, longest=400)]


@pytest.fixture(scope="module")
def model():
    return make_llama(eos_token_id=list(range(2, 22)))


@pytest.fixture
def collect(cli, model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    return Collector(cli, tmp_path / "model", tmp_path)


def in_capture_order(prompts):
    return sorted(map(list, dict.fromkeys(map(tuple, prompts))), key=split_of_sequence)


def first_places(texts):
    """Where each distinct beginning first occurs."""
    places = {}
    for document, tokens in enumerate(texts):
        for position in range(len(tokens)):
            places.setdefault(tuple(tokens[: position + 1]), (document, position))
    return list(places.values())


@pytest.mark.parametrize("isa", swept(ISAS))
def test_answers_and_activations(collect, model, isa):
    prompts = in_capture_order([7, 8, 9] + ids for ids in UNEVEN)
    capture = collect.of_ids(prompts, "--max-new-tokens", 8, env={"MLP_CACHE_ISA": isa})
    answers = [greedy(model, ids, 8) for ids in prompts]
    assert len({len(answer) for answer in answers}) >= 4
    for prompt, answer, document in zip(prompts, answers, capture.documents, strict=True):
        assert document.tokens == prompt + answer
        assert document.kinds == [PROMPT] * len(prompt) + [GENERATED] * len(answer)
        assert document.key == sequence_key(prompt)
    assert capture.places == first_places([tokens[:-1] for tokens in capture.texts()])
    assert capture.kinds == [capture.documents[d].kinds[p] for d, p in capture.places]
    for layer in range(3):
        assert_rows_match(capture, model, layer)


def test_the_description_and_the_report(collect):
    prompts = [UNEVEN[1], UNEVEN[2], UNEVEN[1]]
    capture = collect.of_ids(prompts, "--raw", "--max-new-tokens", 5)
    description = capture.description
    assert (description["format"], description["version"]) == ("mlp-cache/capture", 1)
    assert description["model"]["name"] == str(collect.model_folder.resolve())
    assert (description["model"]["width"], description["model"]["layer_count"]) == (44, 3)
    assert description["prompt"] == dict(
        system=None, chat_template=None, max_new_tokens=5, raw=True, thinking=False
    )
    tokens = np.concatenate(capture.texts()).astype("<i4")
    assert description["data_sha256"] == hashlib.sha256(tokens).hexdigest()
    assert (description["layers"], description["documents"]) == ([0, 1, 2], 2)
    assert description["rows"] == capture.report["rows"] == len(tokens)
    assert capture.report["tokens"] == sum(map(len, prompts))
    assert capture.report["documents"] == {"read": 3, "used": 3, "dropped": 0}


def test_keys_splits_and_copies_over_several_chunks(collect, model):
    distinct = random_prompts(200, shortest=30, longest=40)
    prompts = distinct + distinct[::7] + distinct[::14]
    capture = collect.of_ids(prompts, "--raw", "--layers", 2)
    assert capture.documents == [
        (ids, [PROMPT] * len(ids), sequence_key(ids), split_of_sequence(ids), prompts.count(ids))
        for ids in in_capture_order(prompts)
    ]
    assert {document.split for document in capture.documents} == {0, 1, 2, 3}
    assert len(capture.places) * 44 * 2 > 512 * 1024
    assert_rows_match(capture, model, 2)


def test_a_shared_prefix_is_stored_once_and_for_the_fit_split(collect, model):
    [prefix] = random_prompts(1, shortest=90, longest=90)
    tails = random_prompts(50, seed=1, shortest=9, longest=9)
    prompts = [[*prefix, 100 + number, *tail] for number, tail in enumerate(tails)]
    prompts.sort(key=split_of_sequence, reverse=True)
    capture = collect.of_ids(prompts, "--raw")
    assert capture.report["rows"] == 90 + 50 * 10
    assert {capture.documents[d].split for d, p in capture.places if p < 90} == {0}
    assert_rows_match(capture, model, 2)


def test_nested_prefixes_are_each_stored_once(collect, model):
    draw = random.Random(0)
    prompts = [draw.choices([30, 31], k=draw.randint(1, 9)) for _ in range(150)]
    capture = collect.of_ids(prompts, "--raw")
    assert capture.texts() == in_capture_order(prompts)
    assert capture.places == first_places(capture.texts())
    assert_rows_match(capture, model, 2)


@pytest.mark.parametrize("flags", [["--raw"], [], ["--temperature", 1]], ids=str)
def test_the_batch_size_changes_no_row(collect, flags):
    prompts = [*UNEVEN, [5] * 513, []]
    first, *others = (
        collect.of_ids(prompts, "--max-new-tokens", 6, "--batch", batch, *flags)
        for batch in (1, 2, 7, 64)
    )
    assert first.report["documents"] == {"read": 24, "used": 22, "dropped": 2}
    assert sorted(first.report["drop_reasons"].values()) == [1, 1]
    for other in others:
        assert (other.report, other.documents) == (first.report, first.documents)
        assert (other.places, other.kinds) == (first.places, first.kinds)
        for name in DATASETS:
            assert other.layer(2)[name].tobytes() == first.layer(2)[name].tobytes()


def test_threads_change_no_byte(collect):
    flags = ["--max-new-tokens", 2, "--threads"]
    one, two, three = (file_bytes(collect.of_ids(UNEVEN, *flags, n).folder) for n in (1, 2, 3))
    assert one == two == three


def test_the_length_limit_leaves_room_for_an_answer(collect):
    prompts = [[50] * 9, [51] * 10, [52] * 11]
    raw = collect.of_ids(prompts, "--max-tokens", 10, "--raw")
    assert sorted(raw.texts()) == prompts[:2]
    answered = collect.of_ids(prompts, "--max-tokens", 10)
    assert [document.kinds for document in answered.documents] == [[PROMPT] * 9 + [GENERATED]]
    [(reason, count)] = answered.report["drop_reasons"].items()
    assert "--max-tokens" in reason and count == 2


def test_groups_stay_in_one_split(collect):
    prompts = random_prompts(120)
    groups = {tuple(ids): f"café {number % 40}" for number, ids in enumerate(prompts)}
    records = [{"input_ids": ids, "customer": group} for ids, group in groups.items()]
    records.append({"input_ids": prompts[0], "customer": "another"})
    capture = collect("-f", "-", "--raw", "--group-by", "customer", input=json_lines(records))
    assert len(capture.documents) == 120
    for document in capture.documents:
        assert document.key == sequence_key(document.tokens)
        if document.copies == 1:
            assert document.split == split_of_sequence(groups[tuple(document.tokens)].encode())
    assert len({document.split for document in capture.documents}) >= 3


def test_limit_draws_evenly_by_seed_and_keeps_file_order(collect):
    prompts = random_prompts(200)

    def drawn(*flags):
        capture = collect.of_ids(prompts, "--raw", "--layers", 0, "--limit", 40, *flags)
        assert capture.report["documents"] == {"read": 40, "used": 40, "dropped": 0}
        assert capture.texts() == in_capture_order(sorted(capture.texts(), key=prompts.index))
        return tuple(prompts.index(tokens) for tokens in capture.texts())

    draws = [drawn("--seed", seed) for seed in range(5)]
    assert drawn() == draws[0]
    assert len(set(draws)) == 5
    fifths = np.bincount(np.concatenate(draws) // 40)
    assert np.abs(fifths - 40).max() <= 18
    assert len(collect.of_ids(prompts[:3], "--raw", "--limit", 40).documents) == 3


def test_several_files_and_standard_input_are_one_list(collect, tmp_path):
    prompts = random_prompts(12)
    first = write_prompts(tmp_path / "first.jsonl", prompts[:5])
    last = write_prompts(tmp_path / "last.jsonl", prompts[9:])
    empty = write_prompts(tmp_path / "empty.jsonl", [])
    files = ["-f", first, "-f", "-", "-f", empty, "-f", last]
    parts = collect(*files, "--raw", input=id_lines(prompts[5:9]))
    assert parts.texts() == in_capture_order(prompts)
    whole = collect("-f", write_prompts(tmp_path / "all.jsonl", prompts), "--raw")
    assert file_bytes(parts.folder) == file_bytes(whole.folder)


def test_layers_are_left_out_without_changing_the_others(collect):
    everything = file_bytes(collect.of_ids(UNEVEN, "--raw").folder)
    some = collect.of_ids(UNEVEN, "--raw", "--layers", "1-2")
    assert some.description["layers"] == [1, 2]
    stored = file_bytes(some.folder)
    del everything["layer_00.h5"], everything["capture.json"], stored["capture.json"]
    assert stored == everything


@pytest.mark.parametrize(
    ("prompts", "flags", "pattern"),
    [
        ([], [], "too little data: have 0 documents, need 1"),
        ([[5] * 600], [], "have 0 usable documents of 1.*line 1.*context"),
        ([[5], [5, VOCABULARY]], [], "line 2: the token id 200 .* of 200"),
        ([[5]] * 50 + [[VOCABULARY]], ["--limit", 1], "line 51: the token id 200"),
        ([[5], [-1]], [], "line 2"),
        ([[5]], ["--layers", 3], "layer 3"),
        ([[5]], ["--layers", "none"], "--layers none"),
        ([[5]], ["--group-by", "customer"], "customer"),
        ([[5]], ["-f", "absent.jsonl"], "absent.jsonl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_leave_nothing_behind(collect, prompts, flags, pattern):
    assert re.search(pattern, collect.refusal("-f", "-", *flags, input=id_lines(prompts)))


def save_spiking_model(folder, height):
    """Layer 1's MLP answers the token 150, and no other, with `height`."""
    model = make_llama()
    for name, weights in model.named_parameters():
        if name.endswith(("embed_tokens.weight", "o_proj.weight", "down_proj.weight")):
            (weights.data.T if "embed" in name else weights.data)[0] = 0
    model.model.embed_tokens.weight.data[150, 0] = 1
    mlp = model.model.layers[1].mlp
    for projection in mlp.gate_proj, mlp.up_proj:
        projection.weight.data[0] = 0
        projection.weight.data[0, 0] = 1
    mlp.down_proj.weight.data[1, 0] = height
    model.save_pretrained(folder)
    return model


def test_a_large_activation_is_kept(collect):
    model = save_spiking_model(collect.model_folder, 2**15)
    capture = collect.of_ids([[5, 6, 7, 150, 8]], "--raw")
    assert capture.layer(1)["y"].max() >= 70_000
    assert_rows_match(capture, model, 1)


@pytest.mark.parametrize("height", [1e20, 3e38])
def test_an_overflowing_activation_is_located(collect, height):
    save_spiking_model(collect.model_folder, height)
    message = collect.refusal("-f", "-", "--raw", input=id_lines([[5, 6, 7, 150, 8]]))
    assert "line 1, token 3: layer 1, row 3:" in message
