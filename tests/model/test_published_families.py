"""Llama 3.2, Mistral, Gemma 3, Phi-4, sliding windows and YaRN, from configs as they are published,
against Transformers in FP32."""

import json

import numpy as np
import pytest
import transformers
from engine_support import edit_json, greedy, id_lines, our_logits, their_logits
from processor import ISAS, swept
from safetensors.numpy import load_file
from tiny_families import LONGROPE, PUBLISHED_CONFIGS, save_as_published
from tiny_models import random_prompts, write_prompts
from tiny_pipeline import narrow_prompts

TOLERANCE = 2e-4
PROMPTS = [[0], *random_prompts(1), *random_prompts(1, shortest=600, longest=600)]
SMALL_TABLE = ["--raw", "--regions", 4, "--rank", 4, "--tau", 0.05]


def cases(*quick, among=PUBLISHED_CONFIGS):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in among]


def refusal(cli, folder, ids=(3,)):
    return cli.refusal("run", "-m", folder, "-f", "-", input=id_lines([list(ids)]))


@pytest.mark.parametrize("isa", swept(ISAS))
@pytest.mark.parametrize(
    "name",
    cases("Mistral 0.1", "Gemma 3 4B", "Phi-4-mini", "Qwen2 with YaRN and windows"),
)
def test_logits_in_prefill_and_in_steps(cli, build, tmp_path, name, isa):
    model = save_as_published(tmp_path, name)
    ours = our_logits(cli, build, tmp_path, PROMPTS, isa=isa)
    assert np.abs(ours - their_logits(model, PROMPTS)).max() <= TOLERANCE
    model.config.save_pretrained(tmp_path)  # as Transformers 5 spells it
    again = our_logits(cli, build, tmp_path, PROMPTS, "--chunk", 3, isa=isa)
    assert again.tobytes() == ours.tobytes()


@pytest.mark.parametrize("name", cases("Gemma 3 1B"))
def test_answers_with_a_shared_prefix_and_with_drafts(cli, tmp_path, name):
    model = save_as_published(tmp_path, name)
    prompts = [[5] * 45 + ids for ids in random_prompts(2, vocabulary=6)]
    flags = ["run", "-m", tmp_path, "-f", "-", "--max-new-tokens", 12, "--threads", 2]
    expected = [greedy(model, ids, 12) for ids in prompts]
    for extra in [], ["--exact"]:
        results = cli.json(*flags, *extra, input=id_lines(prompts))["results"]
        assert [each["ids"] for each in results] == expected


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", cases("Gemma 3 1B"))
def test_python_reads_the_same_settings(cli, tmp_path, name):
    from mlp_cache._arithmetic import arithmetic

    save_as_published(tmp_path, name)
    flags = ["-f", "-", "--max-new-tokens", 0, "-o", tmp_path / "capture"]
    cli("collect", "-m", tmp_path, *flags, input=id_lines([[5, 6, 7]]))
    ours = json.loads((tmp_path / "capture/capture.json").read_text())["model"]["arithmetic"]
    theirs = arithmetic(transformers.AutoConfig.from_pretrained(tmp_path))
    assert set(ours.split()) - set(theirs.split()) <= {"use_sliding_window=false"}


@pytest.mark.parametrize("name", cases("Gemma 3 1B"))
def test_a_table_with_partial_hits(cli, tmp_path, name):
    """At this tau little may be dropped, so a partial hit must be close to the MLP itself."""
    save_as_published(tmp_path / "model", name)
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(200, 0))
    flags = ["-m", tmp_path / "model", "-f", documents, "--raw", "--regions", 4, "--rank", 1]
    cli("build", *flags, "--tau", 3e-3, "--partial", "on", "-o", tmp_path / "cache")
    unseen = write_prompts(tmp_path / "unseen.jsonl", narrow_prompts(30, 1))
    report = cli.json("verify", "--cache", tmp_path / "cache", "-f", unseen)
    assert report["partial_hit_rate"]["combined"] > 0.05 and 0 < report["kl"] < 3e-3


@pytest.mark.parametrize("name", cases(among=["Mistral 0.1", "Gemma 3 4B", "Phi-4-mini"]))
def test_the_fastest_plan(cli, tmp_path, name):
    save_as_published(tmp_path / "model", name)
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(300, 0))
    flags = ["-m", tmp_path / "model", "-f", documents, *SMALL_TABLE, "--no-certificate"]
    cli("build", *flags, "--fastest", "--max-kl", 0.01, "-o", tmp_path / "cache")
    unseen = write_prompts(tmp_path / "unseen.jsonl", narrow_prompts(30, 1))
    flags = ["verify", "--cache", tmp_path / "cache", "-f", unseen]
    assert 0 < cli.json(*flags)["kl"] < 0.03
    assert 0 < cli.json(*flags, "--layers", "none", "--weights", "int6")["kl"] < 0.01


@pytest.mark.parametrize("name", cases(among=["Mistral 0.1", "Gemma 3 1B", "Phi-4-mini"]))
def test_logits_on_a_gpu(gpu, build, tmp_path, name):
    model = save_as_published(tmp_path, name, sliding_window=9)
    prompts = random_prompts(1, shortest=21, longest=21)
    ours = our_logits(gpu, build, tmp_path, prompts, "--device", "cuda", "--chunk", 3)
    assert np.abs(ours - their_logits(model, prompts)).max() <= TOLERANCE


@pytest.mark.slow
def test_a_gpu_leaves_hits_out_of_the_output_norm(cli, gpu, tmp_path):
    save_as_published(tmp_path / "model", "Gemma 3 1B")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(200, 0))
    cli(
        "build",
        "-m",
        tmp_path / "model",
        "-f",
        documents,
        *SMALL_TABLE[:-1],
        0.3,
        "-o",
        tmp_path / "cache",
    )
    flags = ["run", "--cache", tmp_path / "cache", "-f", "-", "--max-new-tokens", 20]
    prompts = id_lines([ids[:4] for ids in narrow_prompts(3, 1)])
    expected = cli.json(*flags, input=prompts)["results"]
    assert expected != cli.json(*flags, "--layers", "none", input=prompts)["results"]
    assert gpu.json(*flags, "--device", "cuda", input=prompts)["results"] == expected


@pytest.mark.slow
@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_gemma_3s_decoder_under_either_name(cli, build, tmp_path, prefix, is_tied):
    model = save_as_published(tmp_path, "Gemma 3 4B", tie_word_embeddings=is_tied)
    model.save_pretrained(tmp_path, save_original_format=prefix.startswith("language"))
    assert f"{prefix}norm.weight" in load_file(tmp_path / "model.safetensors")
    ours = our_logits(cli, build, tmp_path, PROMPTS[:2])
    assert np.abs(ours - their_logits(model, PROMPTS[:2])).max() <= TOLERANCE


def test_longrope_ends_the_context_unless_its_factors_agree(cli, build, tmp_path):
    model = save_as_published(tmp_path, "Phi-4-mini", original_max_position_embeddings=16)
    prompts = random_prompts(1, shortest=30, longest=30)
    assert "ends the context at 16 tokens" in refusal(cli, tmp_path, prompts[0])
    scaling = LONGROPE | {"short_factor": LONGROPE["long_factor"]}
    edit_json(tmp_path / "config.json", rope_scaling=scaling)
    ours = our_logits(cli, build, tmp_path, prompts)
    assert np.abs(ours - their_logits(model, prompts)).max() <= TOLERANCE


def test_what_is_not_followed_is_refused_by_name(cli, tmp_path):
    for name, key, value, phrase in [
        ("Gemma 3 1B", "final_logit_softcapping", 30.0, ""),
        ("Gemma 3 1B", "attn_logit_softcapping", 50.0, ""),
        ("Gemma 3 1B", "use_bidirectional_attention", True, ""),
        ("Gemma 3 1B", "hidden_activation", "relu", ""),
        ("Gemma 3 1B", "sliding_window", None, ""),
        ("Gemma 3 1B", "rope_parameters", {"rope_type": "linear", "factor": 2}, ""),
        ("Mistral 0.1", "layer_types", ["full_attention"] * 3, ""),
        ("Mistral 0.1", "sliding_window", 0, ""),
        ("Phi-4-mini", "rope_scaling", LONGROPE | {"short_factor": [1.0] * 7}, "short_factor"),
        ("Phi-4-mini", "rope_scaling", LONGROPE | {"long_factor": [0.0] * 6}, "long_factor"),
    ]:
        if not (folder := tmp_path / name.replace(" ", "")).exists():
            save_as_published(folder, name)
        (folder / "config.json").write_text(json.dumps(PUBLISHED_CONFIGS[name] | {key: value}))
        said = refusal(cli, folder)
        assert "config.json" in said and f'"{phrase or key}"' in said


@pytest.mark.parametrize(
    "name, changes, phrase",
    [
        ("Phi-4", {}, "type phi3"),
        ("Qwen2 with YaRN and windows", {}, "YaRN"),
        ("Qwen2 with YaRN and windows", {"rope_scaling": None}, "sliding windows"),
    ],
)
def test_distill_refuses_them(cli, tmp_path, name, changes, phrase):
    save_as_published(tmp_path / "model", name, **changes)
    flags = ["-m", tmp_path / "model", "-f", "-", "--raw", "-o", tmp_path / "student"]
    assert phrase in cli.refusal("distill", *flags, input=id_lines(random_prompts(20)))
