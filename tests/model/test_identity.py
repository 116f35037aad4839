"""A table fits one model: its weights, whole, and the settings that change their arithmetic."""

import json
import shutil

import pytest
import torch
from engine_support import edit_json, id_lines, save_chat_model
from mock_hub import MockHub
from safetensors.torch import load_file, save_file
from tiny_families import LLAMA3_ROPE, TinyQwen35, make_picture, make_text_model
from tiny_pipeline import FIT_FLAGS, PACK_FLAGS, edited_json

PROMPTS = id_lines([[5, 17, 42, 8]])
WEIGHTS = "model.safetensors"
OTHER_THETA = {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
NAMED_THETA = "rope_parameters.rope_theta is 500, not 10000"


def edited_copy(source, folder, drop=(), **changes):
    shutil.copytree(source, folder)
    edit_json(folder / "config.json", drop, **changes)
    return folder


def collect(cli, model, capture, *flags, **options):
    flags = ["-m", model, "-f", "-", "--max-new-tokens", 1, "-o", capture, *flags]
    return cli("collect", *flags, input=PROMPTS, **options)


def test_every_command_refuses_another_rope_theta(cli, pipeline, tmp_path):
    model = edited_copy(pipeline.model, tmp_path / "model", **OTHER_THETA)
    capture = tmp_path / "capture"
    collect(cli, pipeline.model, capture)
    assert "another model" in collect(cli, model, capture, "--resume", status=2).stderr
    collect(cli, model, capture, "--force")
    table = ["--cache", pipeline.cache, "-m", model]
    again = [*pipeline.collect_flags, "-m", model, "--limit", 100, "--layers", 0]
    cli("build", *again, *PACK_FLAGS, "--keep", tmp_path / "kept", "-o", tmp_path / "its own")
    for command in (
        ["pack", pipeline.fit, tmp_path / "kept/fit", "-o", tmp_path / "cache"],
        ["run", *table, "-f", pipeline.documents],
        ["serve", *table, "--port", 0],
        ["verify", *table],
        ["verify", "--cache", pipeline.cache, "--replay", capture],
        ["pack", pipeline.fit, *PACK_FLAGS, "-m", model, "-o", tmp_path / "cache"],
        ["fit", pipeline.capture, capture, *FIT_FLAGS, "-o", tmp_path / "fit"],
    ):
        assert NAMED_THETA in cli.refusal(*command, timeout=60)


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"rms_norm_eps": 1e-5}, "rms_norm_eps is 1e-05, not 1e-06"),
        ({"rope_parameters": LLAMA3_ROPE}, "rope_type is llama3, not default"),
        (
            {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 20},
            "num_attention_heads is 2, not 4",
        ),
    ],
)
def test_a_changed_setting_is_named(cli, pipeline, tmp_path, changes, words):
    model = edited_copy(pipeline.model, tmp_path / "model", **changes)
    assert words in cli.refusal("verify", "--cache", pipeline.cache, "-m", model)


def test_a_config_that_was_only_saved_again_is_the_same_model(cli, pipeline, tmp_path):
    drop = ["rope_parameters", "rms_norm_eps", "hidden_act", "attention_bias", "dtype"]
    older = {"rope_theta": 10000, "rope_scaling": None, "torch_dtype": "bfloat16"}
    idle = {"transformers_version": "4.42.3", "use_cache": False, "attention_dropout": 0.1}
    model = edited_copy(pipeline.model, tmp_path / "model", drop, **older, **idle)
    assert cli.json("verify", "--cache", pipeline.cache, "-m", model)["ok"]
    collect(cli, pipeline.model, tmp_path / "capture")
    assert "finished already" in collect(cli, model, tmp_path / "capture", "--resume").stderr


def test_a_cache_that_records_no_settings_is_held_to_its_weights(cli, pipeline, cache):
    with edited_json(next(cache.glob("configs/*.json"))) as config:
        del config["model"]["arithmetic"]
    run = ["run", "--cache", cache, "-f", "-", "-m"]
    assert cli.json(*run, pipeline.model, input=PROMPTS)["results"]
    assert "other weights" in cli.refusal(*run, pipeline.other_model, input=PROMPTS)


@pytest.mark.parametrize(
    "family, name, outcome",
    [
        ("Qwen3", "model.layers.0.self_attn.q_proj.bias", "refused"),
        ("Qwen3", "model.layers.3.input_layernorm.weight", "refused"),
        ("Qwen3", "model.layers.0.mlp.up_proj.lora_A.weight", "refused"),
        ("Qwen3", "lm_head.bias", "refused"),
        ("GPT-2", "transformer.h.0.attn.c_attn.weight_scale", "refused"),
        ("Qwen3", "v_head.summary.weight", "named"),
        ("Qwen3.5", "model.visual.pos_embed.weight", "named"),
        ("Qwen3.5", "mtp.fc.weight", "idle"),
        ("GPT-2", "transformer.h.0.attn.masked_bias", "idle"),
    ],
)
def test_no_tensor_is_left_out_silently(cli, tmp_path, family, name, outcome):
    make_text_model(family).save_pretrained(tmp_path)
    save_file(load_file(tmp_path / WEIGHTS) | {name: torch.ones(3)}, tmp_path / WEIGHTS)
    flags = ["-m", tmp_path, "-f", "-", "--max-new-tokens", 1]
    done = cli("run", *flags, input=PROMPTS, status=2 * (outcome == "refused"))
    assert (name in done.stderr) == (outcome != "idle")


@pytest.mark.parametrize("depth, is_sharded", [(1, False), (3, True)])
def test_a_qwen35_fine_tune_loads_whole(cli, tmp_path, depth, is_sharded):
    published = TinyQwen35(tmp_path / "published").folder
    tuned = shutil.copytree(published, tmp_path / "tuned")
    tensors = {
        name.replace("language_model.", depth * "language_model.").replace(
            "model.visual.", "model.language_model.visual."
        ): tensor
        for name, tensor in load_file(published / WEIGHTS).items()
    }
    (tuned / WEIGHTS).unlink()
    save_file(tensors, tuned / ("shard.safetensors" if is_sharded else WEIGHTS))
    index = {"weight_map": dict.fromkeys(tensors, "shard.safetensors")}
    (tuned / f"{WEIGHTS}.index.json").write_text(json.dumps(index))
    make_picture(24, 16).save(tmp_path / "picture.png")
    flags = ["--image", tmp_path / "picture.png", "--question", "card", "--max-new-tokens", 4]
    seen = []
    for model in published, tuned:
        cli(
            "collect", "-m", model, *flags, *TinyQwen35.flags, "-o", tmp_path / "capture", "--force"
        )
        described = json.loads((tmp_path / "capture/capture.json").read_text())
        rows = (tmp_path / "capture/layer_03.h5").read_bytes()
        seen.append((described["model"]["fingerprint"], rows))
    assert seen[0] == seen[1]


def test_a_table_that_was_built_without_the_tower_fits_the_whole_model(cli, pipeline, tmp_path):
    whole = TinyQwen35(tmp_path / "whole").folder
    bare = shutil.copytree(whole, tmp_path / "bare")
    tensors = load_file(whole / WEIGHTS)
    save_file({name: x for name, x in tensors.items() if "visual" not in name}, bare / WEIGHTS)
    flags = ["-f", pipeline.documents, "--limit", 100, "--max-new-tokens", 0, "--layers", 1]
    cli("build", "-m", bare, *flags, "--tau", 1, "--no-certificate", "-o", tmp_path / "cache")
    assert cli.json("verify", "--cache", tmp_path / "cache", "-m", whole)["ok"]
    save_file({name: x for name, x in tensors.items() if "pos_embed" not in name}, bare / WEIGHTS)
    assert "pos_embed" in cli.refusal("verify", "--cache", tmp_path / "cache", "-m", bare)


def test_a_refusal_comes_before_the_weights_are_downloaded(cli, pipeline, tmp_path):
    save_chat_model(tmp_path / "model")
    files = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    config = json.loads(files["config.json"])
    (tmp_path / "rows.csv").write_text("text\nWhere is my card?\n")
    hub = MockHub()
    environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "no_proxy": "127.0.0.1"}
    environment |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}

    def run(changes, others, *flags, status=2):
        hub.publish(
            "acme/tiny", files | {"config.json": json.dumps(config | changes).encode()} | others
        )
        asked = ["-m", "acme/tiny", "-f", tmp_path / "rows.csv", "--max-new-tokens", 1]
        return cli("run", *asked, *flags, env=environment, status=status).stderr

    try:
        for changes, others, flags, words in (
            ({"model_type": "mamba"}, {}, [], '"mamba"'),
            ({"hidden_act": "gelu"}, {}, [], "hidden_act"),
            ({"layer_types": ["full_attention"] * 2 + ["sliding_attention"]}, {}, [], "layer 2"),
            ({"quantization_config": {"quant_method": "awq"}}, {}, [], "quantization_config"),
            ({"intermediate_size": 1 << 20}, {}, ["--memory", "300MiB"], "smaller model"),
            (OTHER_THETA, {}, ["--cache", pipeline.cache], NAMED_THETA),
            ({}, {"tokenizer.json": b'{"model": {"type": "Unigram"}}'}, [], "tokenizer.json"),
            ({}, {}, ["--column", "absent"], "absent"),
        ):
            assert words in run(changes, others, *flags)
            assert hub.downloads(WEIGHTS) == []
        run({}, {}, status=0)
        assert hub.downloads(WEIGHTS) == [None]
    finally:
        hub.close()
