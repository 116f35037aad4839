"""What `verify` and `run` measure, against the NumPy reader alone and inside Transformers."""

from collections import Counter

import numpy as np
import pytest
import torch
from cached_model import PATIENCE, CachedModel, count_calls
from numpy_reader import Table, sequence_key, split_of
from tiny_models import make_llama, random_prompts, write_prompts
from tiny_pipeline import LAYERS, NEW_TOKENS, ROUNDING, TABLE, TAU, edited_json, write_checksums

RATES = ["combined", "prompt", "generated", "vision", "other"]
QUALITY = ["kl", "top1_agreement", "same_answer_rate", "perplexity_ratio"]


def ratio(part, whole):
    return part / whole if whole else None


def hit_rates(counts):
    return {group: ratio(counts["hits", group], counts["calls", group]) for group in RATES}


def assert_rates(report, counts, layers, doubtful=0):
    """Each of `doubtful` calls lies within rounding of a boundary, and may count either way."""

    def expected(part, whole):
        return pytest.approx(ratio(part, whole), abs=1e-12 + 2 * doubtful / max(whole, 1))

    for group in RATES:
        assert report["hit_rate"][group] == expected(counts["hits", group], counts["calls", group])
    violations = sum(counts["violations", layer] for layer in LAYERS)
    assert report["violation_rate"] == expected(violations, counts["hits", "combined"])
    assert [entry["layer"] for entry in report["layers"]] == layers
    for entry, layer in zip(report["layers"], layers, strict=True):
        assert entry["hit_rate"] == expected(counts["hits", layer], counts["calls", layer])
        assert entry["violation_rate"] == expected(
            counts["violations", layer], counts["hits", layer]
        )


def layers_flag(layers):
    return [] if layers == LAYERS else ["--layers", ",".join(map(str, layers)) or "none"]


@pytest.mark.parametrize("layers", [LAYERS, [1], []], ids=str)
def test_replay_gives_the_readers_rates(cli, pipeline, layers):
    held_out = pipeline.corpus["split"][pipeline.rows["document"]] >= 2
    rows = {name: values[held_out] for name, values in pipeline.rows.items()}
    counts, doubtful = Counter(), 0
    for layer in LAYERS:
        recorded = {name: values[held_out] for name, values in pipeline.activations(layer).items()}
        answers = pipeline.table.layers[layer].lookup(recorded["x"])
        hit = answers.hit & (rows["position"] > 0) & (layer in layers)
        error = ((answers.outputs - recorded["y"]) ** 2).sum(1) / recorded["state_energy"]
        counts += count_calls(layer, rows["kind"] == 1, hit, error)
        doubtful += (np.fmin(answers.margin, abs(error / TAU - 1)) <= ROUNDING / 10).sum()

    replay = ["verify", "--cache", pipeline.cache, "--replay", pipeline.capture]
    report = cli.json(*replay, *layers_flag(layers))
    assert_rates(report, counts, layers, doubtful)
    sizes = [
        sum(
            (pipeline.table.layers[layer].folder / name).stat().st_size
            for name in ("payload.bin", "control.npz")
        )
        for layer in layers
    ]
    assert [entry["bytes"] for entry in report["layers"]] == sizes
    assert (report["ok"], report["table_bytes"]) == (True, sum(sizes))
    assert cli.json(*replay, *layers_flag(layers), "--threads", 3) == report
    if layers == LAYERS:
        assert 0.2 <= report["hit_rate"]["combined"] <= 0.9
        assert 0 < report["violation_rate"] <= 0.25


def test_replay_leaves_first_tokens_to_the_mlp(cli, pipeline, tmp_path):
    path = write_prompts(tmp_path / "first.jsonl", {(ids[0],) for ids in pipeline.prompts})
    capture = tmp_path / "capture"
    cli("collect", "-m", pipeline.model, "-f", path, "--max-new-tokens", 1, "-o", capture)
    first = pipeline.rows["position"] == 0
    readers = pipeline.table.layers.items()
    assert any(
        reader.lookup(pipeline.activations(n)["x"][first]).hit.any() for n, reader in readers
    )
    report = cli.json("verify", "--cache", pipeline.cache, "--replay", capture)
    assert report["hit_rate"]["combined"] == 0


@pytest.fixture(scope="module")
def original(pipeline):
    """The original model's answer, and its pass, for each of some unseen prompts."""
    torch.set_num_threads(1)
    model = CachedModel(pipeline.table, [])
    return [(prompt, *model.answer(prompt)) for prompt in pipeline.unseen_prompts(30)]


def quality(documents, raw):
    divergences, agreements, extra_losses, same_answers = [], [], [], []
    for tokens, prompt_length, ours, cached in documents:
        p, q = ours.log_probabilities, cached.log_probabilities
        agrees = p.argmax(1) == q.argmax(1)
        same_answers.append(agrees[prompt_length - 1 :].all())
        for position in range(0 if raw else prompt_length, len(p)):
            divergences.append(np.exp(p[position]) @ (p - q)[position])
            agreements.append(agrees[position])
            extra_losses += [(p - q)[position, token] for token in tokens[position + 1 :][:1]]
    return {
        "kl": np.mean(divergences),
        "top1_agreement": np.mean(agreements),
        "same_answer_rate": None if raw else np.mean(same_answers),
        "perplexity_ratio": np.exp(np.mean(extra_losses)),
    }


@pytest.mark.parametrize(
    "layers, raw", [(LAYERS, False), (LAYERS, True), ([0, 2], False), ([], False)], ids=str
)
def test_verify_on_documents_matches_transformers(cli, pipeline, original, tmp_path, layers, raw):
    model, plain = CachedModel(pipeline.table, layers), CachedModel(pipeline.table, [])
    documents = []
    for prompt, ids, ours in original:
        tokens, length = prompt + ids, len(prompt + ids if raw else prompt)
        if raw:
            ours = plain.read(tokens, length)
        cached = model.read(tokens if raw else tokens[:-1], length)
        if min(ours.margin, cached.margin) > ROUNDING:
            documents.append((tokens, length, ours, cached))
    assert len(documents) >= 15

    prompts = [tokens[:length] for tokens, length, *_ in documents]
    path = write_prompts(tmp_path / "new.jsonl", pipeline.prompts[:40] + prompts)
    flags = layers_flag(layers) + ["--raw"] * raw
    report = cli.json("verify", "--cache", pipeline.cache, "-f", path, *flags)
    assert (report["ok"], report["documents"], report["seen_in_build"]) == (True, len(prompts), 40)
    assert_rates(report, sum((cached.counts for *_, cached in documents), Counter()), layers)
    figures = {key: report[key] for key in QUALITY}
    assert figures == pytest.approx(quality(documents, raw), abs=2e-6)
    if layers:
        assert report["kl"] >= 1e-4 and report["top1_agreement"] < 1
    else:
        assert figures == dict.fromkeys(QUALITY, 1) | {"kl": 0}


@pytest.mark.parametrize("layers", [LAYERS, []], ids=str)
def test_run_matches_transformers(cli, pipeline, original, tmp_path, layers):
    model = CachedModel(pipeline.table, layers)
    answers = [
        (prompt, *(model.answer(prompt) if layers else (ids, ours)), ids)
        for prompt, ids, ours in original
    ]
    answers = [answer for answer in answers + answers[:2] if answer[2].margin > ROUNDING]
    assert len(answers) >= 15
    prompts, cached_ids, passes, original_ids = zip(*answers, strict=True)

    path = write_prompts(tmp_path / "new.jsonl", prompts)
    report = cli.json("run", "--cache", pipeline.cache, "-f", path, *layers_flag(layers))
    assert tuple(result["prompt_ids"] for result in report["results"]) == prompts
    assert tuple(result["ids"] for result in report["results"]) == cached_ids
    assert all("text" in result for result in report["results"])
    counts = sum((last.counts for last in passes), Counter())
    assert report["hit_rate"] == pytest.approx(hit_rates(counts))
    assert report["prefill_tokens_per_s"] > 0 and report["decode_tokens_per_s"] > 0
    if layers:
        assert cached_ids != original_ids
    else:
        plain = cli.json("run", "-m", pipeline.model, "-f", path, "--max-new-tokens", NEW_TOKENS)
        assert plain["results"] == report["results"] and cached_ids == original_ids


def test_a_token_that_keeps_missing_is_given_up(cli, pipeline, tmp_path):
    shape, layers = {"num_hidden_layers": 14}, [0, *range(2, 14)]
    make_llama(**shape).save_pretrained(tmp_path / "model")
    flags = ["-m", tmp_path / "model", "-f", pipeline.documents, "--raw", "--regions", 24]
    cli("build", *flags, "--tau", TAU, "--violation-target", 0.3, "-o", tmp_path / "cache")
    table = Table(tmp_path / "cache")
    usual, tireless = (CachedModel(table, layers, each, **shape) for each in (PATIENCE, 99))
    passes = [(ids, usual.read(ids, len(ids))) for ids in pipeline.unseen_prompts(60)]
    prompts = [ids for ids, read in passes if read.margin > ROUNDING]
    counts = sum((read.counts for _, read in passes if read.margin > ROUNDING), Counter())
    all_hits = sum(tireless.read(ids, len(ids)).counts["hits", "combined"] for ids in prompts)
    assert 0 < counts["hits", "combined"] < all_hits

    flags = ["-f", write_prompts(tmp_path / "new.jsonl", prompts), *layers_flag(layers)]
    report = cli.json("verify", "--cache", tmp_path / "cache", *flags, "--threads", 2)
    expected = [counts["hits", layer] / counts["calls", layer] for layer in layers]
    assert [entry["hit_rate"] for entry in report["layers"]] == pytest.approx(expected)


@pytest.fixture
def new_documents(pipeline, tmp_path):
    return write_prompts(tmp_path / "new.jsonl", pipeline.unseen_prompts(10))


def test_threads_and_batches_change_no_figure(cli, pipeline, new_documents):
    verify = ["verify", "--cache", pipeline.cache, "-f", new_documents, "--limit", 3]
    assert cli.json(*verify, "--threads", 2, "--batch", 2) == cli.json(*verify)


def test_what_is_not_measured_is_null(cli, pipeline, new_documents, tmp_path):
    verify = ["verify", "--cache", pipeline.cache]
    seen = ["-f", write_prompts(tmp_path / "seen.jsonl", pipeline.prompts[:5])]
    fitted = [prompt for prompt in pipeline.prompts if split_of(sequence_key(prompt)) < 2][:5]
    collect = ["-m", pipeline.model, "-f", write_prompts(tmp_path / "fitted.jsonl", fitted)]
    cli("collect", *collect, "--max-new-tokens", 2, "-o", tmp_path / "capture")
    for flags in [], seen, ["--replay", tmp_path / "capture"]:
        report = cli.json(*verify, *flags)
        assert report["ok"] is True
        assert_rates(report, Counter(), LAYERS)
        if flags:
            assert "nothing measured" in cli(*verify, *flags).stderr
            assert "nothing was measured" in cli.refusal(
                *verify, *flags, "--min-hit-rate", 0, status=1
            )

    for flags in seen, ["-f", new_documents, "--max-new-tokens", 0]:
        report = cli.json(*verify, *flags, "--max-kl", 1, status=1)
        assert [report[key] for key in QUALITY] == [None] * len(QUALITY)
        assert "Quality: nothing measured" in cli(*verify, *flags).stdout
    report = cli.json("run", "--cache", pipeline.cache, *seen, "--max-new-tokens", 1)
    assert report["decode_tokens_per_s"] is report["hit_rate"]["generated"] is None


def test_no_hits_do_not_pass_the_gate_on_violations(cli, pipeline, cache, new_documents):
    with edited_json(cache / f"configs/{TABLE}.json") as config:
        config["gate_shift"] = -100
    write_checksums(cache)
    for form in ["-f", new_documents], ["--replay", pipeline.capture]:
        report = cli.json("verify", "--cache", cache, *form, "--max-violation-rate", 1, status=1)
        assert (report["hit_rate"]["combined"], report["violation_rate"]) == (0, None)
        assert report["failures"] == [
            "--max-violation-rate 1: nothing was measured for violation_rate"
        ]


@pytest.mark.parametrize(
    "gate, key, tighter",
    [
        ("--min-hit-rate", "combined", 1.001),
        ("--max-violation-rate", "violation_rate", 0.999),
        ("--max-kl", "kl", 0.999),
    ],
)
def test_gates(cli, pipeline, new_documents, gate, key, tighter):
    forms = [["-f", new_documents]] + [["--replay", pipeline.capture]] * (key != "kl")
    for form in forms:
        verify = ["verify", "--cache", pipeline.cache, *form]
        report = cli.json(*verify)
        figure = (report | report["hit_rate"])[key]
        assert cli.json(*verify, gate, figure / tighter) == report
        failed = cli.json(*verify, gate, figure * tighter, status=1)
        assert failed == report | {"ok": False, "failures": failed["failures"]}
        assert gate in cli.refusal(*verify, gate, figure * tighter, "--quiet", status=1)
    assert "give -f" in cli.refusal("verify", "--cache", pipeline.cache, gate, 0.5)


def test_copies_and_a_shared_prefix_do_not_raise_the_held_out_hit_rate(cli, pipeline, tmp_path):
    """The prefix, which any table could learn by heart, is 90 of each prompt's 100 tokens."""
    [prefix] = random_prompts(1, shortest=90, longest=90)
    prompts = [prefix + ids for ids in random_prompts(150, seed=1, shortest=10, longest=10)]
    rates = []
    for copies in 1, 3:
        documents = write_prompts(tmp_path / "documents.jsonl", copies * prompts)
        flags = ["-m", pipeline.model, "-f", documents, "--max-new-tokens", 0, "--tau", 0.003]
        report = cli.json("build", *flags, "-o", tmp_path / str(copies))
        rates.append(report["verify"]["hit_rate"]["combined"])
    assert rates[0] == rates[1] < 0.3
