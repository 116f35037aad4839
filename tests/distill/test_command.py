"""`distill` as users run it, on tiny teachers."""

import html
import json

import numpy as np
import pytest
import torch
from engine_support import (
    divergences,
    edit_json,
    greedy,
    id_lines,
    json_lines,
    load_oracle,
    our_logits,
    save_chat_model,
    their_logits,
)
from safetensors.torch import load_file, save_file
from students import SMALL_ENGRAM, SMALL_MEMORY, load_student, teacher_flags
from tiny_families import TinyQwen35, make_text_model
from tiny_models import random_prompts, write_prompts
from tiny_pipeline import hashes, narrow_prompts

PROMPTS = random_prompts(3, seed=5, shortest=15, longest=20, vocabulary=9)
SHORT = ["--length", 24, "--no-trials"]
HYBRID = [*SHORT, *SMALL_MEMORY, "--context", 48]


@pytest.fixture(scope="module", params=["pure", "hybrid"])
def qwen(request, cli, tmp_path_factory):
    """A Qwen3.5 with every layer converted: its folder, and the report."""
    folder = tmp_path_factory.mktemp("qwen")
    flags = [*teacher_flags(folder, "Qwen3.5", documents=200), "--length", 24, "--steps", 80]
    flags += ["--pure"] if request.param == "pure" else [*SMALL_MEMORY, "--context", 48]
    flags += ["--layer-steps", 400, "--recall-text", 0]
    return folder / "student", cli.json("distill", *flags, "-o", folder / "student")


def weights_of(folder):
    return {name: sha for name, sha in hashes(folder).items() if name.endswith(".safetensors")}


def test_each_stage_lowers_the_loss(qwen):
    _, report = qwen
    stages = report["held_out"]
    zeroed, stage_a, stage_b, without_engram = (
        stages[name]["kl"] + (0 if report["window"] else 0.1) * stages[name]["loss"]
        for name in ["zeroed", "stage_a", "stage_b", "stage_b_without_engram"]
    )
    assert max(stage_a, stage_b) < zeroed
    assert [layer["layer"] for layer in report["layers"]] == [2]
    assert report["layers"][0]["nmse"] < 0.8 * report["layers"][0]["first_nmse"]
    if report["window"] == 0:  # Stage A leaves a hybrid too little to gain
        assert stage_b < min(stage_a, without_engram)
        assert np.mean(report["training_loss"][-4:]) < np.mean(report["training_loss"][:4])


def test_the_folder_has_the_recipes_files_and_a_bounded_state(qwen):
    folder, report = qwen
    assert not folder.with_suffix(".mlpc-partial").exists()
    assert json.loads((folder / "report.json").read_text()) == report
    index = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
    assert any("self_attn" in name for name in index) == (report["window"] > 0)
    config = json.loads((folder / "config.json").read_text())
    assert (config["model_type"], config["format_version"]) == ("mlp_cache_gdn", 2)
    engram = load_file(folder / "engram.safetensors")
    assert {index[name] for name in engram} == {"model-engram.safetensors"}
    assert all(
        (".2.memory." if report["window"] else ".2.linear_attn.") in name and name in index
        for name in load_file(folder / "trained_gdn.safetensors")
    )
    assert json.loads((folder / "engram_config.json").read_text())["slots"] == 53
    teacher, converted = (
        [point[side]["state_bytes"] for point in report["contexts"]]
        for side in ("original", "converted")
    )
    assert teacher[0] < teacher[1] and converted[0] == converted[1]


def test_transformers_gives_our_logits_and_answers(cli, build, qwen):
    folder, _ = qwen
    student = load_student(folder)
    np.testing.assert_allclose(
        our_logits(cli, build, folder, PROMPTS), their_logits(student, PROMPTS), atol=1e-3
    )
    flags = ["-m", folder, "-f", "-", "--max-new-tokens", 12]
    answers = cli.json("run", *flags, input=id_lines(PROMPTS))["results"]
    assert [each["ids"] for each in answers] == [greedy(student, ids, 12) for ids in PROMPTS]


def test_generate_samples_from_a_padded_batch(qwen):
    student = load_student(qwen[0])
    ids = torch.tensor([[0] * 4 + PROMPTS[0][:6], PROMPTS[1][:10]])
    torch.manual_seed(0)
    result = student.generate(
        ids,
        attention_mask=ids > 0,
        do_sample=True,
        min_new_tokens=5,
        max_new_tokens=5,
        pad_token_id=0,
        return_dict_in_generate=True,
        output_logits=True,
    )
    for row, tokens in enumerate(result.sequences):
        alone = their_logits(student, [tokens[tokens.nonzero()[0] :].tolist()])[-6:-1]
        np.testing.assert_allclose(torch.stack(result.logits)[:, row], alone, atol=1e-3)
    assert (result.sequences[:, -5:] != torch.stack(result.logits, 1).argmax(-1)).any()


def test_a_cache_builds_verifies_and_runs_exactly_on_it(cli, qwen, tmp_path):
    folder, _ = qwen
    file = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(300, seed=0))
    flags = ["-m", folder, "--max-new-tokens", 6]
    cache = ["--cache", tmp_path / "cache"]
    cli("build", *flags, "-f", file, "--regions", 8, "--tau", 0.3, "-o", cache[1])
    asked = ["-f", write_prompts(tmp_path / "asked.jsonl", narrow_prompts(9, seed=1))]
    assert cli.json("verify", *cache, *flags, *asked)["hit_rate"]["combined"] > 0
    plain, exact = (cli.json("run", *flags, *asked, *more) for more in ([], [*cache, "--exact"]))
    assert [each["ids"] for each in plain["results"]] == [each["ids"] for each in exact["results"]]


def test_a_fresh_engram_changes_no_logit(cli, build, tmp_path):
    flags = [*teacher_flags(tmp_path, "Llama 3"), *HYBRID, "--steps", 0, "--layer-steps", 2]
    logits = []
    for layers in "0,1", "none":
        cli("distill", *flags, "--engram-layers", layers, "-o", tmp_path / layers)
        logits.append(our_logits(cli, build, tmp_path / layers, PROMPTS))
    assert load_file(tmp_path / "0,1/engram.safetensors")["engram.1.tables.weight"].any()
    np.testing.assert_array_equal(*logits)


def test_the_reports_figures_are_transformers(cli, tmp_path):
    flags = [*teacher_flags(tmp_path, "Qwen3"), *SHORT, "--steps", 6, "--layers", "0,2"]
    flags += ["--pure", "--length", 7]
    foreign = write_prompts(tmp_path / "foreign.jsonl", PROMPTS)
    report = cli.json("distill", *flags, "--foreign", foreign, "-o", tmp_path / "student")
    teacher = load_oracle(tmp_path / "teacher")
    targets = their_logits(teacher, PROMPTS)
    for layer in 0, 2:
        teacher.model.layers[layer].self_attn.o_proj.weight.data.zero_()
    for stage, model in ("zeroed", teacher), ("stage_b", load_student(tmp_path / "student")):
        kl = divergences(targets, their_logits(model, PROMPTS)).mean()
        assert report["foreign"][stage]["kl"] == pytest.approx(kl, rel=0.02)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_checkpoint(cli, tmp_path):
    flags = [*teacher_flags(tmp_path, "Llama 3"), *HYBRID, "--steps", 20, "--layer-steps", 0]
    flags += ["--rate-factor", 1e30, "-o", tmp_path / "student"]
    assert "not finite" in cli.refusal("distill", *flags)
    kept = load_file(tmp_path / "student.mlpc-partial/unfinished/checkpoint.safetensors").values()
    assert all(each.isfinite().all() for each in kept) and not (tmp_path / "student").exists()


def test_tasks_are_marked_as_eval_marks_them(cli, tmp_path):
    save_chat_model(tmp_path / "teacher")
    texts = [{"text": f"It should reach you in {days} days."} for days in range(30)]
    (tmp_path / "texts.jsonl").write_text(json_lines(texts))
    questions = [
        {"context": f"Is it {number}?", "choices": [" a", " b", " c"], "answer": number % 3}
        for number in range(20)
    ]
    task = tmp_path / "<b>.jsonl"
    task.write_text(json_lines(questions))
    flags = ["-m", tmp_path / "teacher", "-f", tmp_path / "texts.jsonl", *SMALL_ENGRAM]
    flags += ["--length", 24, "--context", 48, *SMALL_MEMORY, "--steps", 2]
    flags += ["--task", task, "-o", tmp_path / "student"]
    report = cli.json("distill", *flags)
    for side, folder in ("original", "teacher"), ("converted", "student"):
        alone = cli.json("eval", "-m", tmp_path / folder, task)["tasks"][0]
        assert report["tasks"][0]["acc"][side] == alone["acc"]["original"]
    assert [point["distance"] for point in report["recall"]] == [16, 64, 256]
    page = (tmp_path / "student/report.html").read_text()
    assert page.count("<svg") >= 5 and task.name in html.unescape(page)
    assert task.name not in page


def test_a_model_with_a_vision_tower_keeps_it(cli, build, tmp_path):
    TinyQwen35(tmp_path / "teacher")
    file = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(30, seed=0))
    flags = ["-m", tmp_path / "teacher", "-f", file, "--max-new-tokens", 3, *SMALL_ENGRAM, *HYBRID]
    folder = tmp_path / "student"
    cli("distill", *flags, "--steps", 2, "-o", folder)
    assert "visual" in (folder / "model.safetensors.index.json").read_text()
    theirs = their_logits(load_student(folder), PROMPTS)
    np.testing.assert_allclose(our_logits(cli, build, folder, PROMPTS), theirs, atol=1e-3)


def test_a_gpu_trains_as_the_cpu_does_and_runs_the_result(cli, gpu, build, tmp_path):
    flags = [*teacher_flags(tmp_path, "Qwen3", 12, 10), "--length", 10, "--no-trials"]
    flags += ["--steps", 3, "--layers", "1", "--context", 20, "--window", 3, "--store", 2]
    theirs = cli.json("distill", *flags, "-o", tmp_path / "cpu")
    ours = gpu.json("distill", *flags, "--device", "cuda", "-o", tmp_path / "gpu")
    assert ours["training_loss"] == pytest.approx(theirs["training_loss"], rel=0.03)
    assert ours["layers"][0] == pytest.approx(theirs["layers"][0], rel=0.03)
    logits = (our_logits(each, build, tmp_path / "gpu", PROMPTS[:1]) for each in (cli, gpu))
    assert divergences(*logits).max() < 1e-3


def test_refusals_leave_nothing(cli, tmp_path):
    flags = [*teacher_flags(tmp_path, "Qwen3.5"), "-o", tmp_path / "out"]
    make_text_model("GPT-2").save_pretrained(tmp_path / "gpt2")
    before = set(tmp_path.iterdir())
    for more, phrase in (
        (["--layers", "1"], "attention"),
        (["--engram-layers", "3"], "--engram-layers"),
        (["--engram-slots", 3], "prime"),
        (["--pure", "--store", 5], "--pure has no window"),
        (["--context", 200], "see none dropped"),
        (["--keep-attention", 1], "nothing to convert"),
        (["--weights", "int8"], "leave it out"),
        (["--task", tmp_path / "absent.jsonl"], "absent.jsonl"),
        (["--limit", 1], "too little data"),
        (["-m", tmp_path / "gpt2"], "cannot be converted"),
    ):
        assert phrase in cli.refusal("distill", *flags, *more)
    assert set(tmp_path.iterdir()) == before


def test_training_that_memory_cannot_hold_is_refused(cli, tmp_path):
    flags = [*teacher_flags(tmp_path, "Qwen3"), "--engram-slots", 1 << 24, "--engram-heads", 16]
    flags += ["--engram-values", 1024, "-o", tmp_path / "student"]
    assert "lower --length or --engram-slots" in cli.refusal("distill", *flags, status=3)


def test_a_head_that_stands_for_the_embedding_and_the_users_files_are_kept(cli, build, tmp_path):
    flags = [*teacher_flags(tmp_path, "Qwen3"), *HYBRID, "--steps", 1, "-o", tmp_path / "student"]
    weights = load_file(tmp_path / "teacher/model.safetensors")
    weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
    save_file(weights, tmp_path / "teacher/model.safetensors")
    edit_json(tmp_path / "teacher/config.json", tie_word_embeddings=True)
    cli("distill", *flags)
    (tmp_path / "student/adapter_model.safetensors").write_text("ours")
    cli("distill", *flags, "--force")
    assert (tmp_path / "student/adapter_model.safetensors").read_text() == "ours"
    theirs = their_logits(load_student(tmp_path / "student"), PROMPTS)
    ours = our_logits(cli, build, tmp_path / "student", PROMPTS)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_answers_that_end_early_leave_room_for_more_documents(cli, tmp_path):
    flags = [*teacher_flags(tmp_path, "Qwen3"), *SHORT, "--length", 40, "--steps", 10, "--pure"]
    edit_json(tmp_path / "teacher/generation_config.json", eos_token_id=list(range(30)))
    report = cli.json("distill", *flags, "--max-new-tokens", 100, "-o", tmp_path / "student")
    assert report["training_tokens"] >= 10 * 60
