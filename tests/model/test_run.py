"""`run` without a cache, against Transformers' generate."""

import numpy as np
import pytest
import torch
from engine_support import (
    chat_ids,
    edit_json,
    greedy,
    id_lines,
    json_lines,
    load_oracle,
    save_chat_model,
    their_logits,
    turns,
)
from processor import ISAS
from tiny_models import make_llama, random_prompts
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

PROMPTS = random_prompts(4)
LENGTH = 12


@pytest.fixture
def model(tmp_path):
    model = make_llama()
    model.save_pretrained(tmp_path)
    return model


@pytest.fixture
def run(cli, tmp_path):
    def run(prompts, *flags, length=LENGTH, **options):
        arguments = ["-m", tmp_path, "-f", "-", "--max-new-tokens", length]
        return cli.json("run", *arguments, *flags, input=id_lines(prompts), **options)

    return run


def answers(report):
    return [result["ids"] for result in report["results"]]


@pytest.mark.parametrize("isa", ISAS)
def test_greedy_answers_come_in_file_order_with_copies(run, model, isa):
    [many_batches] = random_prompts(1, shortest=480, longest=480)
    prompts = [PROMPTS[1], [7], PROMPTS[0], PROMPTS[1], many_batches, PROMPTS[1]]
    report = run(prompts, env={"MLP_CACHE_ISA": isa})
    assert [result["prompt_ids"] for result in report["results"]] == prompts
    assert answers(report) == [greedy(model, ids, LENGTH) for ids in prompts]


def test_the_reports_keys(run, model):
    report = run(PROMPTS)
    assert {"prompt_ids", "ids", "text"} <= report["results"][0].keys()
    assert report["hit_rate"] == dict(combined=0, prompt=0, generated=0, vision=None, other=0)
    assert report["prefill_tokens_per_s"] > 0
    assert report["decode_tokens_per_s"] > 0


@pytest.mark.parametrize("length", [0, 1])
def test_the_first_token_is_not_decoding(run, model, length):
    report = run(PROMPTS, length=length)
    assert answers(report) == [greedy(model, ids, 1)[:length] for ids in PROMPTS]
    assert report["decode_tokens_per_s"] is None
    assert report["hit_rate"]["generated"] is None


@pytest.mark.parametrize("source", ["one", "list", "config.json", "none"])
def test_stop_tokens(run, model, tmp_path, source):
    free = [greedy(model, ids, LENGTH) for ids in PROMPTS]
    early, _, late, *_ = dict.fromkeys(free[0])
    first = free[1][0]
    edit_json(tmp_path / "config.json", eos_token_id=early)
    generation = tmp_path / "generation_config.json"
    if source == "config.json":
        generation.unlink()
    else:
        stops = {"one": late, "list": [first, late], "none": None}[source]
        edit_json(generation, ["_from_model_config"], eos_token_id=stops)
    ours = answers(run(PROMPTS))
    oracle = load_oracle(tmp_path)
    assert ours == [greedy(oracle, ids, LENGTH) for ids in PROMPTS]
    last = {"one": late, "list": late, "config.json": early, "none": None}[source]
    assert ours[0] == (free[0] if last is None else free[0][: free[0].index(last) + 1])


def test_an_answer_ends_with_the_context(run, model, tmp_path):
    edit_json(tmp_path / "config.json", max_position_embeddings=20)
    fits, fills = random_prompts(1, shortest=17, longest=17)[0], [5] * 20
    report = run([fills, fits])
    assert answers(report) == [greedy(model, fits, 3)]
    assert (report["dropped"], report["results"][0]["line"]) == (1, 2)


@pytest.mark.parametrize("penalty", [0.7, 1.5])
def test_repetition_penalty(run, model, penalty):
    ours = answers(run(PROMPTS, "--repetition-penalty", penalty, length=30))
    assert ours == [greedy(model, ids, 30, repetition_penalty=penalty) for ids in PROMPTS]
    assert ours != answers(run(PROMPTS, length=30))


def test_a_seed_decides_the_samples(run, model):
    def sample(prompts, *flags):
        return answers(run(prompts, "--temperature", 1, *flags))

    first = sample(PROMPTS, "--seed", 5)
    assert sample(PROMPTS[::-1], "--seed", 5) == first[::-1]
    assert all(a != b for a, b in zip(sample(PROMPTS, "--seed", 6), first, strict=True))
    assert sample(PROMPTS, "--top-k", 1) == sample(PROMPTS, "--top-p", 0) == answers(run(PROMPTS))


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (6, 1), (0, 0.5), (12, 0.7)])
def test_samples_follow_the_distribution(run, model, top_k, top_p):
    prompts = random_prompts(25, seed=1)
    flags = ["--temperature", 0.6, "--top-k", top_k, "--top-p", top_p]
    drawn = answers(run(prompts, *flags, length=80))
    scores = [
        their_logits(model, [prompt + answer[:-1]])[len(prompt) - 1 :]
        for prompt, answer in zip(prompts, drawn, strict=True)
    ]
    scores = TemperatureLogitsWarper(0.6)(None, torch.tensor(np.concatenate(scores)))
    scores = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k or 10**6)(None, scores))
    chances = scores.double().softmax(-1).numpy()
    own = chances[np.arange(len(chances)), np.concatenate(drawn)][:, None]
    assert own.min() > 0
    # For true samples, the mass of the likelier tokens plus a random part of its own is uniform.
    part = np.random.default_rng(0).random(len(own))
    ranks = np.sort((chances * (chances > own)).sum(-1) + part * own[:, 0])
    assert np.abs(ranks - np.linspace(0, 1, len(ranks))).max() <= 2 / np.sqrt(len(ranks))


def test_text_in_and_out(cli, tmp_path):
    model, tokenizer = save_chat_model(tmp_path)
    assert (tmp_path / "chat_template.jinja").exists()
    question = "Où est ma carte 💳? 我的卡"
    command = ["run", "-m", tmp_path, "--question", question, "--max-new-tokens", 40]
    for flags, prompt in [
        ([], chat_ids(tokenizer, turns(("user", question)))),
        (["--system", "Hm."], chat_ids(tokenizer, turns(("system", "Hm."), ("user", question)))),
        (["--raw"], tokenizer.encode(question)),
    ]:
        [result] = cli.json(*command, *flags)["results"]
        assert result["prompt_ids"] == prompt
        assert result["ids"] == greedy(model, prompt, 40)
        assert result["text"] == tokenizer.decode(result["ids"], skip_special_tokens=True)
    shown = cli(*command, "--raw").stdout
    assert shown.splitlines()[:-2] == (result["text"] + "\n\n").splitlines()


def test_a_logged_answer_is_written_again(cli, tmp_path):
    _, tokenizer = save_chat_model(tmp_path)
    log = turns(("user", "Hi"), ("assistant", "Hello"), ("user", "My PIN?"), ("assistant", "No."))
    report = cli.json("run", "-m", tmp_path, "-f", "-", input=json_lines([{"messages": log}]))
    assert report["results"][0]["prompt_ids"] == chat_ids(tokenizer, log[:3])
