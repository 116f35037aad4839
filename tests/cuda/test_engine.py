"""Each architecture on the CUDA backend's stand-in, against Transformers."""

import numpy as np
import pytest
import torch
from engine_support import (
    divergences,
    dump_logits,
    id_lines,
    json_lines,
    our_logits,
    their_logits,
)
from tiny_families import TEXT_MODELS, TinyQwen35, TinySmolVlm, make_picture, make_text_model
from tiny_models import make_llama, random_prompts

CUDA = ["--device", "cuda"]
PROMPTS = [[0], *random_prompts(1, shortest=70, longest=70)]
# Of the mean KL, where products take their inputs in BF16.
ROUNDED = 2e-3
# Between them: both norms and both kinds of position, attention, and DeltaNet.
QUICK = ["GPT-2", "Qwen3", "Qwen3.5"]
SLOW = [name for name in ["Llama", *TEXT_MODELS] if name not in QUICK]


@pytest.mark.parametrize(
    "name", QUICK + [pytest.param(name, marks=pytest.mark.slow) for name in SLOW]
)
def test_logits(cli, gpu, build, tmp_path, name):
    model = make_llama() if name == "Llama" else make_text_model(name)
    model.save_pretrained(tmp_path)
    theirs = their_logits(model, PROMPTS)

    def ours(*flags):
        return our_logits(gpu, build, tmp_path, PROMPTS, *CUDA, *flags)

    steps = ours("--chunk", 1)
    assert np.abs(steps - theirs).max() <= 5e-4  # a product keeps 16 bits of an input
    assert ours("--chunk", 16).tobytes() == steps.tobytes()
    assert 1e-9 < divergences(theirs, ours()).mean() <= ROUNDED
    int8 = our_logits(cli, build, tmp_path, PROMPTS, "--weights", "int8")
    assert divergences(int8, ours("--weights", "int8", "--chunk", 3)).mean() <= 1e-6
    assert divergences(int8, ours("--weights", "int8")).mean() <= ROUNDED


@pytest.mark.parametrize("kind", [TinyQwen35, pytest.param(TinySmolVlm, marks=pytest.mark.slow)])
def test_logits_with_images(gpu, build, tmp_path, kind):
    seer = kind(tmp_path / "model")
    question = "<image>Is this my card?<image>"
    pictures = {str(tmp_path / f"{size}.png"): make_picture(size, 33, size) for size in (41, 70)}
    for path, picture in pictures.items():
        picture.save(path)
    with torch.no_grad():
        theirs = seer.model(**seer.inputs(question, list(pictures.values()))).logits[0].numpy()
    lines = json_lines([{"text": question, "images": list(pictures)}])
    ours = dump_logits(gpu, build, seer.folder, lines, *seer.flags, *CUDA).reshape(theirs.shape)
    assert divergences(theirs, ours).mean() <= ROUNDED


@pytest.mark.parametrize("documents", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_exact_restores_a_recurrent_state(gpu, tmp_path, documents):
    make_text_model("Qwen3.5").save_pretrained(tmp_path)
    flags = ["-m", tmp_path, "-f", "-", "--max-new-tokens", 40, "--repetition-penalty", 0.2, *CUDA]
    prompts = id_lines(random_prompts(documents, vocabulary=6))
    exact = gpu.json("run", *flags, "--exact", input=prompts)
    assert 0 < exact["drafts"]["accepted"] < exact["drafts"]["drafted"]
    assert exact["results"] == gpu.json("run", *flags, input=prompts)["results"]
