"""Python and the engine read the same settings from a config, and `attach` compares them."""

import json

import pytest
import transformers
from engine_support import id_lines, load_oracle
from mlp_cache import WrongModelError, attach
from mlp_cache._arithmetic import arithmetic
from tiny_families import TEXT_MODELS, TinyQwen35, TinySmolVlm, make_text_model


def settings(text):
    return dict(entry.split("=") for entry in text.split())


def assert_agree(cli, folder, config):
    flags = ["-f", "-", "--max-new-tokens", 0, "-o", folder / "capture"]
    cli("collect", "-m", folder, *flags, input=id_lines([[5, 6, 7]]))
    ours = settings(
        json.loads((folder / "capture/capture.json").read_text())["model"]["arithmetic"]
    )
    theirs = {"use_sliding_window": "false"} | settings(arithmetic(config))
    assert len(ours) >= 6 and ours.items() <= theirs.items()
    return ours


@pytest.mark.parametrize("family", [*TEXT_MODELS, TinyQwen35, TinySmolVlm])
def test_each_family(cli, tmp_path, family):
    if isinstance(family, str):
        make_text_model(family).save_pretrained(tmp_path)
    else:
        family(tmp_path)
    assert_agree(cli, tmp_path, transformers.AutoConfig.from_pretrained(tmp_path))


def test_a_converted_model(cli, pipeline, tmp_path):
    flags = ["-f", pipeline.documents, "--limit", 20, "--raw", "--steps", 1, "--length", 8]
    engram = ["--engram-layers", 0, "--engram-slots", 53, "--no-trials"]
    cli("distill", "-m", pipeline.model, *flags, *engram, "-o", tmp_path / "model")
    config = transformers.AutoConfig.from_pretrained(tmp_path / "model", trust_remote_code=True)
    names = assert_agree(cli, tmp_path / "model", config)
    assert "engram.modules.0.moduli" in names and "exact_memory.stores.1" in names


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"rope_parameters": {"rope_theta": 500.0}}, "rope_theta is 500, not 10000"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "rope_type is linear"),
        ({"rms_norm_eps": 1e-5}, "rms_norm_eps"),
        ({"hidden_act": "gelu"}, "hidden_act is gelu, not silu"),
    ],
)
def test_attach_names_a_changed_setting(pipeline, changes, words):
    config = json.loads((pipeline.model / "config.json").read_text()) | changes
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**config))
    model.load_state_dict(load_oracle(pipeline.model).state_dict())
    with pytest.raises(WrongModelError, match=words):
        attach(model, pipeline.cache)


def test_an_architecture_that_only_python_runs(tmp_path):
    def read(**changes):
        return settings(arithmetic(transformers.Gemma2Config(**changes)))

    plain = read()
    transformers.Gemma2Config(use_cache=False, tuned_in="/home/me").save_pretrained(tmp_path)
    assert settings(arithmetic(transformers.AutoConfig.from_pretrained(tmp_path))) == plain
    for name, value in ("attn_logit_softcapping", None), ("sliding_window", 7):
        assert {key for key, _ in read(**{name: value}).items() - plain.items()} == {name}
