"""eval, against lm-evaluation-harness's rules applied to Transformers."""

import json
import math
import random
import shutil

import numpy as np
import pytest
import torch
from cached_model import CachedModel
from engine_support import TRAINING_TEXT, json_lines, save_chat_model
from numpy_reader import Table
from tiny_pipeline import LAYERS, edited_json

WORDS = [*" ".join(TRAINING_TEXT).split(), "café", "日本"]


def phrase(draw, most):
    return " ".join(draw.choices(WORDS, k=draw.randint(1, most)))


def make_questions(count, seed):
    draw = random.Random(seed)
    questions = []
    for number in range(count):
        size = draw.randint(2, 5)
        question = {
            "context": phrase(draw, 8),
            "choices": [" " + phrase(draw, 4) for _ in range(size)],
        }
        if number % 5 == 1:
            start = phrase(draw, 4)
            question = {
                "contexts": [f"{start} {phrase(draw, 3)}" for _ in range(size)],
                "continuation": " " + phrase(draw, 4),
            }
        if number % 10 == 2:
            question["context"] += " \n"
        if number % 20 == 3:
            question["context"] = ""
        if number == 4:
            question = {
                "context": phrase(draw, 1) + " you" * 600,
                "choices": [" it" * 70, " is" * 70],
            }
            size = 2
        questions.append(question | {"answer": draw.randrange(size)})
    return questions


def pairs_of(question):
    if "contexts" in question:
        return [(context, question["continuation"]) for context in question["contexts"]]
    return [(question["context"], choice) for choice in question["choices"]]


def likelihood(model, tokenizer, context, continuation):
    before = tokenizer.encode(context.rstrip()) if context else [tokenizer.eos_token_id]
    after = tokenizer.encode(context + continuation)[len(before) if context else 0 :]
    tokens = (before + after)[-513:]
    rows = model.read(tokens[:-1], len(tokens) - len(after)).log_probabilities[-len(after) :]
    return rows[range(len(after)), after].sum()


def marks(model, tokenizer, questions):
    right = {"acc": [], "acc_norm": []}
    for question in questions:
        pairs = pairs_of(question)
        scores = np.array([likelihood(model, tokenizer, *pair) for pair in pairs])
        lengths = [len(continuation.removeprefix(" ")) for _, continuation in pairs]
        right["acc"].append(scores.argmax() == question["answer"])
        right["acc_norm"].append((scores / lengths).argmax() == question["answer"])
    return {metric: np.array(values) for metric, values in right.items()}


@pytest.fixture(scope="module")
def exam(cli, tmp_path_factory):
    """A folder with a model and a careless table for it, and the model's tokenizer."""
    torch.set_num_threads(1)
    folder = tmp_path_factory.mktemp("exam")
    _, tokenizer = save_chat_model(folder / "model")
    draw = random.Random(0)
    text = "".join(phrase(draw, 12) + "\n" for _ in range(300))
    flags = ["--raw", "--tau", 0.5, "--rank", 4, "--violation-target", 1, "-o", folder / "cache"]
    cli("build", "-m", folder / "model", "-f", "-", *flags, input=text)
    return folder, tokenizer


def test_both_models_marks_and_their_paired_test(cli, exam, tmp_path):
    folder, tokenizer = exam
    tasks = [make_questions(60, seed=1), make_questions(25, seed=2)[5:]]
    paths = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    for path, questions in zip(paths, tasks, strict=True):
        path.write_text(json_lines(questions))
    report = cli.json("eval", "--cache", folder / "cache", "--task", *paths)
    table = Table(folder / "cache")
    models = [CachedModel(table, layers, vocab_size=len(tokenizer)) for layers in ([], LAYERS)]
    for entry, questions in zip(report["tasks"], tasks, strict=True):
        original, cached = (marks(model, tokenizer, questions) for model in models)
        assert entry["questions"] == len(questions)
        for metric in original:
            figures, before, after = entry[metric], original[metric], cached[metric]
            gained, lost = int((after & ~before).sum()), int((before & ~after).sum())
            assert (figures["original"], figures["cached"]) == pytest.approx(
                (before.mean(), after.mean())
            )
            assert (figures["gained"], figures["lost"]) == (gained, lost)
            tail = sum(math.comb(gained + lost, k) for k in range(min(gained, lost) + 1))
            assert figures["p_value"] == pytest.approx(min(1, 2 * tail / 2 ** (gained + lost)))
            padded = np.repeat(
                [1, -1, 0], [2 * gained + 1, 2 * lost + 1, 2 * (len(before) - gained - lost) + 2]
            )
            reach = 1.959964 * padded.std() / math.sqrt(len(padded) / 2)
            assert figures["interval"] == pytest.approx(
                [padded.mean() - reach, padded.mean() + reach]
            )
    assert report["mean"]["acc_norm"]["gained"] + report["mean"]["acc_norm"]["lost"] > 0
    mean = np.mean([entry["acc"]["cached"] for entry in report["tasks"]])
    assert report["mean"]["acc"]["cached"] == pytest.approx(mean)
    assert report["hit_rate"]["generated"] > 0.3


def test_a_context_that_is_not_cached_is_read_once_for_both(cli, exam, tmp_path):
    folder, tokenizer = exam
    questions = make_questions(40, seed=4)
    (tmp_path / "task.jsonl").write_text(json_lines(questions))
    cache = shutil.copytree(folder / "cache", tmp_path / "cache")
    with edited_json(next((cache / "configs").iterdir())) as config:
        config["cache_prompt"] = False
    report = cli.json("eval", "--cache", cache, "--task", tmp_path / "task.jsonl")
    assert report["hit_rate"]["prompt"] == 0 < report["hit_rate"]["generated"]
    for name, layers in ("original", []), ("cached", LAYERS):
        model = CachedModel(Table(cache), layers, vocab_size=len(tokenizer))
        for metric, right in marks(model, tokenizer, questions).items():
            assert report["mean"][metric][name] == pytest.approx(right.mean())


def test_a_file_as_people_save_it(cli, exam, tmp_path):
    questions = make_questions(4, seed=3)
    lines = "".join(json.dumps(each, ensure_ascii=False) + "\r\n\r\n" for each in questions)
    forms = [
        json_lines(questions).encode(),
        lines.encode("utf-8-sig"),
        lines.encode("utf-16"),
        json.dumps(questions, indent=1).encode(),
    ]
    reports = []
    for content in forms:
        (tmp_path / "task.jsonl").write_bytes(content)
        reports.append(cli.json("eval", "-m", exam[0] / "model", "--task", tmp_path / "task.jsonl"))
    assert all(report == reports[0] for report in reports)
    assert reports[0]["mean"]["questions"] == 4 and reports[0]["mean"]["acc"]["cached"] is None
    limited = cli.json(
        "eval", "-m", exam[0] / "model", "--task", tmp_path / "task.jsonl", "--limit", 3
    )
    assert limited["mean"]["questions"] == 3


@pytest.mark.parametrize(
    "line, cause",
    [
        ('{"context": "a", "choices": [" b", " c"], "answer": 2}', "answer"),
        ('{"context": "a", "choices": [" b", " c"], "answer": "B"}', "from 0"),
        ('{"context": "a", "choices": [" b"], "answer": 0}', "2 to 64"),
        ('{"context": "a", "choices": [" b", ""], "answer": 0}', "empty"),
        ('{"context": "a", "choices": [" b", 3], "answer": 0}', "not text"),
        ('{"question": "a", "choices": [" b", " c"], "answer": 0}', '"context"'),
        ('{"context": "a", "choices": [" b"', "JSON"),
    ],
)
def test_a_bad_question_is_named_before_the_model_loads(cli, tmp_path, line, cause):
    path = tmp_path / "task.jsonl"
    path.write_text(json_lines(make_questions(1, seed=0)) + "\n" + line)
    refusal = cli.refusal("eval", "-m", tmp_path / "absent", "--task", path)
    assert f"{path}: line 3" in refusal and cause in refusal
