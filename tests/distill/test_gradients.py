"""One step's gradients against autograd's, and the engine's logits against Transformers'."""

import subprocess
from json import loads

import numpy as np
import pytest
import torch
from engine_support import load_oracle, our_logits, their_logits
from safetensors.torch import load_file
from students import SMALL_MEMORY, distillation_loss, load_student, teacher_flags
from tiny_models import random_prompts

# The later attention layers are frozen, so gradients pass through them too.
LAYERS = {
    "Llama 3": ["--layers", "0,2", "--engram-layers", "0,1"],
    "Qwen2": ["--layers", "0"],
    "Qwen3": ["--layers", "1", "--engram-layers", "0", "--engram-order", 4],
    "Qwen3.5": ["--engram-layers", "0"],
}
FORMS = {"pure": ["--pure"], "hybrid": SMALL_MEMORY}
CONVERSIONS = [(family, form) for family in LAYERS for form in FORMS]


def take_step(program, build, folder, family, form):
    """On a window of two pieces, each longer than a chunk of the delta rule."""
    flags = [*teacher_flags(folder, family, longest=75), *LAYERS[family], *FORMS[form]]
    flags += ["--steps", 1, "--length", 40, "--context", 75]
    arguments = [build / "tests/tools/train_step", *flags, "-o", folder / "student", "--json"]
    (folder / "student").mkdir()
    done = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, env=program.environment
    )
    assert done.returncode == 0, done.stderr
    return loads(done.stdout)


def autograds(student, ours):
    """Under the names that train_step gives them."""
    for layer, block in enumerate(student.get_decoder().layers):
        if f"delta{layer}.0" in ours:
            net = block.linear_attn or block.memory
            inputs = [net.in_proj_qkv, net.in_proj_z, net.in_proj_b, net.in_proj_a]
            yield f"delta{layer}.0", torch.cat([each.weight.grad for each in inputs])
            yield f"delta{layer}.1", (net.gate_proj if block.memory else net.out_proj).weight.grad
            yield f"delta{layer}.2", net.conv1d.weight.grad[:, 0].T
            yield f"delta{layer}.3", net.A_log.grad
            yield f"delta{layer}.4", net.dt_bias.grad
    for layer, engram in student.engram.items():
        name = f"engram{int(layer) + 1}"
        for index, each in enumerate([engram.key_proj, engram.value_proj, engram.out_proj]):
            yield f"{name}.{index}", each.weight.grad
        yield f"{name}.3", engram.filters.grad
        theirs = engram.tables.weight.grad
        rows = ours[f"{name}.rows"].view(-1, theirs.shape[1])
        ours[name] = torch.zeros_like(theirs).index_add(0, ours[f"{name}.numbers"], rows)
        yield name, theirs


def round_as_a_gpu(model, ours):
    """A GPU rounds what it multiplies with a frozen matrix to BF16, which in a random network
    moves the gradients by a tenth."""

    def rounded(rows):
        return rows + (rows.bfloat16().float() - rows).detach()

    for layer, block in enumerate(model.get_decoder().layers):
        learning = ("linear_attn", "memory") if f"delta{layer}.0" in ours else ()
        for name, module in block.named_modules():
            if isinstance(module, torch.nn.Linear) and not name.startswith(learning):
                module.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))
    model.get_decoder().norm.register_forward_hook(lambda _, __, rows: rounded(rows))


def logits_by_pieces(student, tokens, sizes):
    """The state goes on from piece to piece, and its gradient does not go back."""
    cache, logits = None, []
    for piece in tokens.split(sizes):
        result = student(piece[None], cache=cache)
        cache = result.past_key_values
        for state in cache.states.values():
            state.update({key: value.detach() for key, value in state.items()})
        logits.append(result.logits[0])
    return torch.cat(logits)


@pytest.mark.parametrize(
    "family, form, device",
    [
        *((*each, "cli") for each in CONVERSIONS),
        ("Qwen3.5", "pure", "gpu"),
        ("Qwen3", "hybrid", "gpu"),
    ],
)
def test_gradients_are_autograds(request, build, tmp_path, family, form, device):
    step = take_step(request.getfixturevalue(device), build, tmp_path, family, form)
    assert len(step["pieces"]) == 2
    tokens = torch.tensor(step["tokens"])
    student = load_student(tmp_path / "student")
    teacher = load_oracle(tmp_path / "teacher")
    ours = load_file(tmp_path / "student/gradients.safetensors")
    if device == "gpu":
        round_as_a_gpu(teacher, {})
        round_as_a_gpu(student, ours)
    targets = torch.tensor(their_logits(teacher, [step["tokens"]]))
    logits = logits_by_pieces(student, tokens, step["pieces"])
    loss = distillation_loss(logits, targets, tokens, 0.1 if form == "pure" else 0)
    loss.backward()
    tolerance = 1e-3 if device == "cli" else 0.03
    assert step["loss"] == pytest.approx(loss.item(), rel=tolerance)
    errors = {
        name: float((ours[name].flatten() - theirs.flatten()).norm() / theirs.norm())
        for name, theirs in autograds(student, ours)
    }
    assert len(errors) >= 10 and all(error < tolerance for error in errors.values()), errors


@pytest.mark.parametrize("family, form", CONVERSIONS)
def test_logits_are_transformers_in_chunks_of_any_size(cli, build, tmp_path, family, form):
    take_step(cli, build, tmp_path, family, form)
    folder = tmp_path / "student"
    prompts = random_prompts(2, shortest=70, longest=80)
    whole = our_logits(cli, build, folder, prompts)
    np.testing.assert_allclose(whole, their_logits(load_student(folder), prompts), atol=1e-3)
    for size in 1, 2, 7:
        np.testing.assert_allclose(
            our_logits(cli, build, folder, prompts, "--chunk", size), whole, atol=1e-4
        )
