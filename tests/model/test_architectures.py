"""Each architecture but plain Llama, against Transformers in FP32."""

import numpy as np
import pytest
import torch
from engine_support import (
    divergences,
    dump_logits,
    edit_json,
    greedy,
    id_lines,
    json_lines,
    our_logits,
    their_logits,
)
from processor import ALL_ISAS, ISAS, ROUNDING_ISA, case, swept
from safetensors.numpy import load_file
from tiny_families import TEXT_MODELS, TinyQwen35, TinySmolVlm, make_picture, make_text_model
from tiny_models import random_prompts

TOLERANCE = 2e-4
# The long one crosses several of our batches, and of Transformers' chunks.
PROMPTS = [[0], *random_prompts(2), *random_prompts(1, shortest=600, longest=600)]
TWO_IMAGES = "<image>Is this my card?<image>\nThank you!"


@pytest.fixture(scope="module", params=TEXT_MODELS)
def text_model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model = make_text_model(request.param)
    model.save_pretrained(folder)
    return folder, model, their_logits(model, PROMPTS)


@pytest.mark.parametrize("isa", swept(ISAS))
def test_prefill_and_steps(cli, build, text_model, isa):
    folder, _, theirs = text_model
    ours = our_logits(cli, build, folder, PROMPTS, isa=isa)
    assert np.abs(ours - theirs).max() <= TOLERANCE
    for chunk, threads in (1, 1), (5, 2):
        again = our_logits(cli, build, folder, PROMPTS, "--chunk", chunk, isa=isa, threads=threads)
        assert again.tobytes() == ours.tobytes()


@pytest.mark.parametrize(
    "isa, weights",
    [pytest.param(ROUNDING_ISA, "bf16", marks=case(ROUNDING_ISA).marks), ("", "int8")],
)
def test_rounded_arithmetic_stays_close(cli, build, text_model, isa, weights):
    folder, _, theirs = text_model
    ours = our_logits(cli, build, folder, PROMPTS, "--weights", weights, isa=isa)
    assert 1e-8 < divergences(theirs, ours).mean() <= 2e-3


def test_answers_in_a_batch_with_a_shared_prefix(cli, text_model, tmp_path):
    folder, model, _ = text_model
    prompts = [[5] * 20 + ids for ids in random_prompts(5)]
    flags = ["-m", folder, "-f", "-", "--max-new-tokens", 8, "--batch", 3]
    cli("collect", *flags, "-o", tmp_path / "capture", input=id_lines(prompts))
    corpus = load_file(tmp_path / "capture/documents.safetensors")
    stored = [ids.tolist() for ids in np.split(corpus["token"], corpus["length"].cumsum()[:-1])]
    assert sorted(stored) == sorted(ids + greedy(model, ids, 8) for ids in prompts)


@pytest.mark.parametrize("isa", swept(ALL_ISAS))
def test_rejected_drafts_leave_no_trace_in_a_recurrent_state(cli, tmp_path, isa):
    make_text_model("Qwen3.5").save_pretrained(tmp_path)
    flags = ["-m", tmp_path, "-f", "-", "--max-new-tokens", 60, "--repetition-penalty", 0.2]
    options = {"input": id_lines(random_prompts(20, vocabulary=6)), "env": {"MLP_CACHE_ISA": isa}}
    exact = cli.json("run", *flags, "--exact", **options)
    assert 0 < exact["drafts"]["accepted"] < exact["drafts"]["drafted"]
    assert exact["results"] == cli.json("run", *flags, **options)["results"]


@pytest.mark.parametrize(
    "name, change, phrase",
    [
        ("Llama 3", {"use_sliding_window": True}, "use_sliding_window"),
        ("Qwen3", {"layer_types": ["sliding_attention"] * 3}, "sliding_attention"),
        ("Qwen3.5", {"model_type": "qwen3_5_moe"}, "qwen3_5_moe"),
        ("Qwen3.5", {"rope_parameters": {"rope_type": "dynamic"}}, "dynamic"),
        ("Qwen3.5", {"linear_num_value_heads": 5}, "linear_num_"),
        ("GPT-2", {"activation_function": "relu"}, "relu"),
    ],
)
def test_unknown_options_are_refused_by_name(cli, tmp_path, name, change, phrase):
    make_text_model(name).save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", **change)
    refusal = cli.refusal("run", "-m", tmp_path, "-f", "-", input=id_lines([[3]]))
    assert "config.json" in refusal and phrase in refusal


@pytest.fixture(scope="module")
def seers(tmp_path_factory):
    return {kind: kind(tmp_path_factory.mktemp("model")) for kind in (TinyQwen35, TinySmolVlm)}


@pytest.fixture
def compare(cli, build, seers, tmp_path):
    """Holds our logits for a question about pictures to theirs, and returns their inputs."""

    def compare(kind, question, sizes, *flags, isa="", **options):
        seer = seers[kind]
        pictures = [make_picture(*size, seed) for seed, size in enumerate(sizes)]
        paths = [str(tmp_path / f"{index}.png") for index in range(len(sizes))]
        for picture, path in zip(pictures, paths, strict=True):
            picture.save(path)
        inputs = seer.inputs(question, pictures, **options)
        with torch.no_grad():
            theirs = seer.model(**inputs).logits.numpy().ravel()
        for record in {"text": question}, {"input_ids": inputs["input_ids"][0].tolist()}:
            lines = json_lines([record | {"images": paths}])
            ours = dump_logits(cli, build, seer.folder, lines, *seer.flags, *flags, isa=isa)
            assert ours.shape == theirs.shape
            assert np.abs(ours - theirs).max() <= TOLERANCE
        return inputs, lines

    return compare


@pytest.mark.parametrize("isa", swept(ISAS))
@pytest.mark.parametrize("chunk", [1, 64])
@pytest.mark.parametrize("kind", [TinyQwen35, TinySmolVlm])
def test_two_images_of_different_sizes(compare, kind, chunk, isa):
    compare(kind, TWO_IMAGES, [(70, 33), (41, 90)], "--chunk", chunk, isa=isa)


@pytest.mark.parametrize(
    "size", [(1, 1), (5, 9), (20, 36), (24, 24), (301, 207), (640, 4)], ids=str
)
def test_sizes_are_the_processors(compare, size):
    compare(TinyQwen35, "<image>What?", [size])
    compare(TinySmolVlm, "<image>What?", [size])
    compare(
        TinySmolVlm, "<image>What?", [size], "--image-splitting", "off", do_image_splitting=False
    )


def test_a_limit_on_pixels(compare):
    size = {"shortest_edge": 256, "longest_edge": 1000}
    compare(TinyQwen35, "<image>What?", [(90, 70)], "--max-image-pixels", 1000, size=size)


def test_thinking_opens_the_thought(compare):
    compare(TinyQwen35, "<image>What?", [(32, 32)], "--thinking", opening="<think>\n")


@pytest.mark.parametrize("kind", [TinyQwen35, TinySmolVlm])
def test_answers_go_on_from_the_images_positions(cli, seers, compare, kind):
    seer = seers[kind]
    inputs, lines = compare(kind, TWO_IMAGES, [(70, 33), (41, 90)])
    whole = seer.model.generate(**inputs, max_new_tokens=12, do_sample=False)[0].tolist()
    for extra in [], ["--exact"]:
        flags = ["-m", seer.folder, "-f", "-", "--max-new-tokens", 12, *extra]
        (result,) = cli.json("run", *flags, input=lines)["results"]
        assert result["prompt_ids"] + result["ids"] == whole
