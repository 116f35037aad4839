"""The bounded exact memory, against the teacher under a mask and against the model's own code."""

import json
import shutil

import numpy as np
import pytest
import torch
from engine_support import divergences, edit_json, id_lines, load_oracle, our_logits, their_logits
from safetensors.torch import load_file, save_file
from students import SMALL_MEMORY, load_student, teacher_flags
from tiny_families import make_text_model
from tiny_models import random_prompts, write_prompts

LONG = random_prompts(2, seed=5, shortest=290, longest=300, vocabulary=9)
CONTEXT = 64


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    make_text_model("Llama 3").save_pretrained(folder / "teacher")
    prompts = random_prompts(60, shortest=20, longest=24, vocabulary=9)
    file = write_prompts(folder / "documents.jsonl", prompts)
    sizes = ["--length", 16, "--context", CONTEXT, "--steps", 8, "--no-trials"]
    return ["-m", folder / "teacher", "-f", file, "--max-new-tokens", 0, *sizes]


@pytest.fixture(scope="module")
def student(cli, flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid") / "student"
    cli("distill", *flags, *SMALL_MEMORY, "-o", folder)
    return folder


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def test_it_is_the_teacher_until_a_pair_is_dropped(cli, build, flags, student):
    ours, theirs = (our_logits(cli, build, each, LONG[:1]) for each in (student, flags[1]))
    np.testing.assert_array_equal(ours[:9], theirs[:9])
    assert (ours[9] != theirs[9]).any()
    assert not (student / "engram.safetensors").exists()


def test_with_no_store_and_shut_gates_it_is_the_teacher_under_a_mask(
    cli, build, flags, student, tmp_path
):
    folder = shutil.copytree(student, tmp_path / "student")
    memory = config_of(folder)["exact_memory"]
    memory["stores"] = [[0] * len(each) for each in memory["stores"]]
    edit_json(folder / "config.json", exact_memory=memory)
    shard = folder / "model-00001-of-00001.safetensors"
    weights = load_file(shard)
    for name in weights:
        if name.endswith(("memory.norm.weight", "memory.gate_proj.weight")):
            weights[name] = torch.zeros_like(weights[name])
    save_file(weights, shard, {"format": "pt"})
    tokens = torch.tensor(LONG[0][:40])
    places = torch.arange(len(tokens))
    back = places[:, None] - places
    seen = (back >= 0) & ((back < 3) | (places < 4))
    teacher = load_oracle(flags[1])
    # The DeltaNet now recalls zeros, through gates that are half open.
    kept = 1 - 0.5 * (1 - seen.sum(1) / (places + 1))
    for block in teacher.model.layers:
        block.self_attn.o_proj.register_forward_pre_hook(lambda _, x: x[0] * kept[:, None])
    with torch.no_grad():
        mask = torch.where(seen, 0, -torch.inf)[None, None]
        theirs = teacher(tokens[None], attention_mask=mask).logits[0]
    np.testing.assert_allclose(our_logits(cli, build, folder, [tokens.tolist()]), theirs, atol=1e-3)


def test_long_texts_give_transformers_logits_and_the_same_bits_in_any_chunks(cli, build, student):
    whole = our_logits(cli, build, student, LONG)
    np.testing.assert_allclose(whole, their_logits(load_student(student), LONG), atol=1e-3)
    for size in 1, 5:
        np.testing.assert_array_equal(our_logits(cli, build, student, LONG, "--chunk", size), whole)


def test_the_state_in_transformers_does_not_grow(student):
    model = load_student(student)

    def values_after(length):
        states = model(torch.tensor([LONG[0][:length]])).past_key_values.states.values()
        return sum(each.numel() for state in states for each in state.values())

    assert values_after(5) < values_after(20) == values_after(280)


@pytest.mark.parametrize("device, more", [("cli", []), ("cli", ["--kv-cache", "f16"]), ("gpu", [])])
def test_drafts_that_are_taken_back_leave_no_trace(request, student, device, more):
    program = request.getfixturevalue(device)
    prompts = [(each[:4] * 3)[:11] for each in LONG]  # so that n-grams are proposed
    run = [
        "run",
        "-m",
        student,
        "-f",
        "-",
        "--max-new-tokens",
        12 if device == "gpu" else 60,
        *more,
    ]
    plain, drafted = (
        program.json(*run, *each, input=id_lines(prompts)) for each in ([], ["--exact"])
    )
    assert [each["ids"] for each in plain["results"]] == [
        each["ids"] for each in drafted["results"]
    ]
    assert 0 < drafted["drafts"]["drafted"] > drafted["drafts"]["accepted"]


def teacher_with_one_far_head(source, folder):
    """Only key-value head 1 of layer 1 reaches the output."""
    teacher = load_oracle(source)
    size = (
        teacher.model.layers[0].self_attn.o_proj.in_features // teacher.config.num_key_value_heads
    )
    for layer, block in enumerate(teacher.model.layers):
        for head, columns in enumerate(block.self_attn.o_proj.weight.data.split(size, 1)):
            columns *= (layer, head) == (1, 1)
    teacher.bfloat16().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("form", [["--window", 3, "--store", 2], ["--pure"]])
def test_the_heads_that_matter_stay(cli, build, flags, tmp_path, form):
    teacher = teacher_with_one_far_head(flags[1], tmp_path / "teacher")
    folder = tmp_path / "student"
    more = ["-m", teacher, *form, "--keep-attention", 0.34 if "--pure" in form else 0.2]
    report = cli.json("distill", *flags, *more, "--steps", 0, "-o", folder)
    first, *others = report["heads"]
    assert (first["layer"], first["head"]) == (1, None if "--pure" in form else 1)
    assert first["stays"] and min(first["kl"], first["recall_kl"]) > 1e-4
    assert not any(each["stays"] or each["kl"] or each["recall_kl"] for each in others)
    assert (config_of(folder)["layer_types"][1] == "full_attention") == ("--pure" in form)
    logits = (our_logits(cli, build, each, LONG) for each in (teacher, folder))
    assert divergences(*logits).max() < 1e-6


def test_retrieval_heads_get_the_larger_store(student):
    heads = json.loads((student / "report.json").read_text())["heads"]
    stores = config_of(student)["exact_memory"]["stores"]
    effects = [each["kl"] + each["recall_kl"] for each in heads]
    count = int(0.3 * len(heads))
    assert count > 0 and effects == sorted(effects, reverse=True)
    ranked = [stores[each["layer"]][each["head"]] for each in heads]
    assert ranked == [7] * count + [2] * (len(heads) - count)


@pytest.mark.parametrize(
    "change, phrase",
    [
        ({"stores": [[2, 2]]}, "an item for each layer"),
        ({"stores": [[2], None, None]}, "each key-value head"),
        ({"stores": [[2, -1]] * 3}, "each key-value head"),
        ({"window": 0}, "window"),
        ({"key_size": 1}, "memory."),
    ],
)
def test_a_config_that_does_not_fit_is_refused(cli, student, tmp_path, change, phrase):
    folder = shutil.copytree(student, tmp_path / "student")
    edit_json(folder / "config.json", exact_memory=config_of(folder)["exact_memory"] | change)
    assert phrase in cli.refusal("run", "-m", folder, "-f", "-", input=id_lines([[3, 4]]))


def test_scores_are_fitted_though_a_window_is_one_piece(cli, flags, tmp_path):
    cli("distill", *flags, *SMALL_MEMORY, "--length", CONTEXT, "-o", tmp_path / "student")
    weights = load_file(tmp_path / "student/trained_gdn.safetensors")
    assert weights["model.layers.1.memory.score_proj.weight"].any()


def test_transformers_searches_beams_and_autocasts(student):
    model, ids = load_student(student), torch.tensor([LONG[0][:20]])
    settings = {"max_new_tokens": 5, "min_new_tokens": 5, "num_beams": 3, "pad_token_id": 0}
    found = model.generate(ids, return_dict_in_generate=True, output_scores=True, **settings)
    logs = model(found.sequences).logits[0, 19:-1].log_softmax(-1)
    again = logs.gather(1, found.sequences[0, 20:, None]).mean()
    assert found.sequences_scores.item() == pytest.approx(again.item(), abs=1e-3)
    with torch.autocast("cpu"):
        assert model(ids).logits.isfinite().all()


def test_stage_b_alone_lowers_the_kl(cli, tmp_path):
    flags = [*teacher_flags(tmp_path, "Llama 3", documents=400), *SMALL_MEMORY, "--no-trials"]
    flags += ["--context", 48, "--length", 24, "--layer-steps", 0, "--steps", 300]
    flags += ["--recall-text", 0, "--engram-layers", "none", "-o", tmp_path / "student"]
    stages = cli.json("distill", *flags)["held_out"]
    assert stages["stage_b"]["kl"] < 0.85 * stages["stage_a"]["kl"]
