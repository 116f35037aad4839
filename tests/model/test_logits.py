"""The forward pass of tiny random Llamas, against Transformers in FP32."""

import numpy as np
import pytest
import torch
from engine_support import divergences, edit_json, load_oracle, our_logits, their_logits
from processor import ALL_ISAS, ISAS, ROUNDING_ISA, case, swept
from safetensors.torch import load_file, save_file
from tiny_models import VOCABULARY, make_llama, random_prompts

TOLERANCE = 5e-5
PROMPTS = [[0], [VOCABULARY - 1, 0], *random_prompts(2, shortest=20, longest=40)]
SHAPES = {
    "GQA": {},
    "MHA": {"num_key_value_heads": 4},
    "MQA": {"num_key_value_heads": 1},
    "tied": {"tie_word_embeddings": True},
    "whole vectors": {"hidden_size": 64, "intermediate_size": 128, "head_dim": 64},
    "nine heads": {"hidden_size": 54, "num_attention_heads": 9, "num_key_value_heads": 3},
    "narrow": {"hidden_size": 4, "intermediate_size": 1, "head_dim": 2},
}
ROPE = {"rope_type": "default", "rope_theta": 300.0}
SPELLINGS = {
    "Transformers 5": ([], {"rope_parameters": ROPE, "rms_norm_eps": 0.01}),
    "Transformers 4": (
        ["rope_parameters", "dtype", "head_dim"],
        {"rope_theta": 300.0, "rope_scaling": None, "torch_dtype": "float32"},
    ),
    "both": ([], {"rope_parameters": ROPE, "rope_theta": 7000.0}),
    "scaling that is none": (
        ["rope_parameters"],
        {"rope_theta": 300.0, "rope_scaling": {"rope_type": "default"}},
    ),
    "defaults": (
        ["rope_parameters", "head_dim", "num_key_value_heads", "rms_norm_eps", "hidden_act"]
        + ["tie_word_embeddings", "max_position_embeddings", "attention_bias", "mlp_bias"],
        {},
    ),
}


@pytest.fixture
def logits(cli, build, tmp_path):
    """Ours, for the model that the test saves in tmp_path."""
    return lambda *arguments, **options: our_logits(cli, build, tmp_path, *arguments, **options)


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= TOLERANCE


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(logits, tmp_path, shape, isa):
    model = make_llama(**SHAPES[shape])
    model.save_pretrained(tmp_path)
    assert_close(logits(PROMPTS, isa=isa), their_logits(model, PROMPTS))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_sharded_dtypes(logits, tmp_path, dtype, isa):
    make_llama().to(dtype).save_pretrained(tmp_path, max_shard_size="30KB")
    assert len(list(tmp_path.glob("*.safetensors"))) >= 3
    assert_close(logits(PROMPTS, isa=isa), their_logits(load_oracle(tmp_path), PROMPTS))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_config_spellings(logits, tmp_path, spelling):
    make_llama(hidden_size=40, num_key_value_heads=4).save_pretrained(tmp_path)
    dropped, changes = SPELLINGS[spelling]
    edit_json(tmp_path / "config.json", dropped, **changes)
    assert_close(logits(PROMPTS), their_logits(load_oracle(tmp_path), PROMPTS))


@pytest.mark.parametrize("stored", ["a copy", "a trained head", "the head alone"])
def test_tied_config_with_a_stored_head(logits, tmp_path, stored):
    make_llama(tie_word_embeddings=True).save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    if stored == "a trained head":
        tensors["lm_head.weight"][-1, -1] = 2
    if stored == "the head alone":
        del tensors["model.embed_tokens.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    assert_close(logits(PROMPTS), their_logits(load_oracle(tmp_path), PROMPTS))


def test_finer_weights_are_rounded_to_the_nearest_bf16(logits, tmp_path):
    model = make_llama()
    rounded = their_logits(model, PROMPTS)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.data *= torch.empty_like(layer.weight).uniform_(1 - 2**-10, 1 + 2**-10)
    model.save_pretrained(tmp_path)
    ours = logits(PROMPTS)
    assert_close(ours, rounded)
    assert divergences(their_logits(model, PROMPTS), ours).max() <= 1e-4


@pytest.mark.parametrize("isa", ISAS)
def test_a_prompt_of_many_batches(logits, tmp_path, isa):
    model = make_llama(max_position_embeddings=1024)
    model.save_pretrained(tmp_path)
    prompts = random_prompts(1, shortest=700, longest=700)
    assert_close(logits(prompts, isa=isa), their_logits(model, prompts))


@pytest.mark.parametrize("isa", [case(ROUNDING_ISA)])
@pytest.mark.parametrize("shape", SHAPES)
def test_bf16_activations_stay_close(logits, tmp_path, shape, isa):
    model = make_llama(**SHAPES[shape])
    model.save_pretrained(tmp_path)
    assert divergences(their_logits(model, PROMPTS), logits(PROMPTS, isa=isa)).mean() <= 1e-3


def round_to_int8(weight):
    """In groups of 32, each with a BF16 scale that is rounded up."""
    for group in weight.split(32, dim=1):
        largest = group.abs().amax(1, keepdim=True)
        scale = (largest / 127).bfloat16()
        scale = (scale.view(torch.int16) + (scale.float() * 127 < largest)).view(torch.bfloat16)
        scaled = group * (1 / scale.float())
        group.copy_((scaled + 0.5 * scaled.sign()).trunc() * scale.float())


@pytest.mark.parametrize("isa", ALL_ISAS)
@pytest.mark.parametrize("shape", ["GQA", "whole vectors", "narrow"])
def test_int8_weights(logits, tmp_path, shape, isa):
    model = make_llama(**SHAPES[shape])
    model.save_pretrained(tmp_path)
    original = their_logits(model, PROMPTS)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            round_to_int8(layer.weight.data)
    rounded = their_logits(model, PROMPTS)
    ours = logits(PROMPTS, "--weights", "int8", isa=isa)
    assert np.abs(ours - rounded).max() <= 0.05 * np.abs(original - rounded).max()


@pytest.mark.parametrize("isa", swept(ALL_ISAS))
@pytest.mark.parametrize("weights", ["bf16", "int8"])
def test_chunks_and_threads_change_no_bit(logits, tmp_path, isa, weights):
    """The model is wide enough for its products to be worth several threads."""
    sizes = {"hidden_size": 260, "intermediate_size": 523, "head_dim": 34}
    make_llama(num_hidden_layers=1, **sizes).save_pretrained(tmp_path)
    prompts = random_prompts(1, shortest=70, longest=70)
    flags = ["--weights", weights]
    expected = logits(prompts, *flags, isa=isa).tobytes()
    for chunk, threads in [(1, 1), (2, 1), (3, 1), (7, 1), (8, 1), (33, 1), (17, 2), (64, 3)]:
        actual = logits(prompts, *flags, "--chunk", chunk, isa=isa, threads=threads).tobytes()
        assert actual == expected, (chunk, threads)
    singly = logits([prompts[0][:5]], *flags, "--chunk", 1, isa=isa, threads=2).tobytes()
    assert expected.startswith(singly)
