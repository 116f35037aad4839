"""Model folders that are damaged, unusual or unsupported, and the weights' fingerprint."""

import hashlib
import json
import os
import struct
import time

import numpy as np
import pytest
import torch
from engine_support import (
    CHATML,
    chat_ids,
    edit_json,
    greedy,
    id_lines,
    save_chat_model,
    turns,
)
from safetensors.torch import load_file, save_file
from tiny_families import make_text_model
from tiny_models import make_llama

PROMPT = [5, 17, 42]
WEIGHT = "model.layers.1.mlp.down_proj.weight"
INDEX = "model.safetensors.index.json"
SETTLING_SECONDS = 3  # The fingerprint of a file that changed more recently is not remembered.
DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 8.0, "rope_theta": 500000.0}
BAD_CONFIGS = [
    ({"model_type": "mamba"}, ['"mamba"', "llama"]),
    ({"hidden_act": "gelu"}, ["hidden_act", '"gelu"']),
    ({"rope_parameters": DYNAMIC_ROPE}, ["RoPE scaling", '"dynamic"']),
    ({"rope_scaling": {"rope_type": "yarn"}}, ["factor"]),
    ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, ["rope_scaling", '"dynamic"', "yarn"]),
    ({"attention_bias": True}, ["attention_bias"]),
    ({"mlp_bias": True}, ["mlp_bias"]),
    ({"quantization_config": {"quant_method": "awq"}}, ["quantization_config"]),
    ({"tie_word_embeddings": False}, ["lm_head.weight"]),
    ({"tie_word_embeddings": "yes"}, ["lm_head.weight"]),
    ({"num_hidden_layers": 4}, ["model.layers.3."]),
    ({"intermediate_size": 76}, ["gate_proj", "[75, 44]", "[76, 44]"]),
    ({"num_key_value_heads": 3}, ["num_key_value_heads"]),
    ({"num_attention_heads": 0}, ["num_attention_heads"]),
    ({"head_dim": 9}, ["head_dim"]),
    ({"hidden_size": "44"}, ["hidden_size"]),
    ({"vocab_size": 2**40}, ["vocab_size"]),
]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def run(cli, folder):
    def run(*flags, status=0):
        arguments = ["-m", folder, "-f", "-", "--max-new-tokens", 8, "--json", "--quiet"]
        return cli("run", *arguments, *flags, status=status, input=id_lines([PROMPT]))

    return run


def answer_of(done):
    return json.loads(done.stdout)["results"][0]["ids"]


def assert_names(done, *words):
    assert len(done.stderr.splitlines()) == 1
    assert all(word in done.stderr for word in words), done.stderr


def save_sharded(folder):
    """Returns the model, and the shard that holds WEIGHT."""
    model = make_llama()
    model.save_pretrained(folder, max_shard_size="60KB")
    return model, folder / json.loads((folder / INDEX).read_text())["weight_map"][WEIGHT]


@pytest.mark.parametrize(("changes", "words"), BAD_CONFIGS, ids=lambda value: str(value)[:40])
def test_unsupported_configs(run, folder, changes, words):
    make_llama(tie_word_embeddings=True).save_pretrained(folder)
    edit_json(folder / "config.json", **changes)
    assert_names(run(status=2), "config.json", *words)


@pytest.mark.parametrize("stops", ["2", -1, 2.5, [2, None], list(range(1000))], ids=type)
def test_malformed_stop_tokens(run, folder, stops):
    make_llama().save_pretrained(folder)
    edit_json(folder / "generation_config.json", eos_token_id=stops)
    assert_names(run(status=2), "generation_config.json", "eos_token_id")


def test_a_missing_shard_is_named(run, folder):
    _, shard = save_sharded(folder)
    shard.unlink()
    assert_names(run(status=2), shard.name, "missing")


@pytest.mark.parametrize("end", [-1, 100, 4, 0])
def test_a_cut_shard_is_named(run, folder, end):
    _, shard = save_sharded(folder)
    shard.write_bytes(shard.read_bytes()[:end])
    assert_names(run(status=2), shard.name, "cut short")


def test_the_index_wins_over_stale_copies(run, folder):
    model, shard = save_sharded(folder)
    others = sorted(set(folder.glob("*.safetensors")) - {shard})
    assert others[0] < shard < others[-1]
    for other in others:
        save_file(load_file(other) | {WEIGHT: torch.randn(44, 75)}, other)
    assert answer_of(run()) == greedy(model, PROMPT, 8)

    save_file({name: value for name, value in load_file(shard).items() if name != WEIGHT}, shard)
    assert_names(run(status=2), shard.name, WEIGHT)


@pytest.mark.parametrize("absolute", [False, True])
def test_a_shard_outside_the_folder_is_refused(run, folder, absolute):
    _, shard = save_sharded(folder)
    outside = shard.rename(folder.parent / shard.name)
    name = str(outside) if absolute else f"../{shard.name}"
    (folder / INDEX).write_text((folder / INDEX).read_text().replace(shard.name, name))
    assert_names(run(status=2), INDEX, "inside the model's folder")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        (WEIGHT, (43, 74), "nan"),
        ("model.embed_tokens.weight", (150, 0), "inf"),
        ("model.layers.2.input_layernorm.weight", (9,), "-inf"),
    ],
)
def test_a_weight_that_is_not_finite_is_located(run, folder, name, place, value, dtype):
    model = make_llama().to(dtype)
    model.get_parameter(name).data[place] = float(value)
    model.save_pretrained(folder)
    assert_names(run(status=2), name, f"row {place[0]};")


def test_quantised_weights_are_refused(run, folder):
    _, shard = save_sharded(folder)
    save_file(load_file(shard) | {WEIGHT: torch.ones(44, 75, dtype=torch.int8)}, shard)
    assert_names(run(status=2), WEIGHT, "unquantised")


def test_logits_that_overflow_are_refused(run, folder):
    model = make_llama()
    model.model.layers[1].mlp.up_proj.weight.data *= 1e30
    model.model.layers[1].mlp.down_proj.weight.data *= 1e30
    model.save_pretrained(folder)
    assert_names(run(status=2), "overflow")


def test_a_template_that_cannot_run_names_the_ways_out(run, folder):
    model, tokenizer = save_chat_model(folder)
    (folder / "chat_template.jinja").write_text("{% include 'other' %}" + CHATML)
    assert_names(
        run("--question", "Hi", status=2), "chat_template.jinja", "--chat-template", "input_ids"
    )
    assert answer_of(run()) == greedy(model, PROMPT, 8)
    named = run("--question", "Hi", "--chat-template", "chatml")
    assert answer_of(named) == greedy(model, chat_ids(tokenizer, turns(("user", "Hi"))), 8)


def documented_fingerprint(tensors):
    """As docs/formats/common.md defines it."""
    whole = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        bits = tensor.float().numpy().ravel().view(np.uint32)
        part = hashlib.sha256()
        for block in np.split(bits, range(4096, len(bits), 4096)):
            high, low = (block >> 16).astype("<u2"), block.astype("<u2")
            part.update(high.tobytes() + (b"\1" + low.tobytes() if low.any() else b"\0"))
        shape = struct.pack(f"<{tensor.ndim}Q", *tensor.shape)
        whole.update(name.encode() + b"\0" + shape + part.hexdigest().encode())
    return whole.hexdigest()


@pytest.fixture
def fingerprint(cli, tmp_path):
    def fingerprint(folder, threads=1):
        capture = tmp_path / "capture"
        cli(
            *["collect", "-m", folder, "-f", "-", "--raw", "--layers", 0, "--threads", threads],
            *["-o", capture, "--force"],
            input=id_lines([PROMPT]),
            env={"XDG_CACHE_HOME": str(tmp_path / "home")},
        )
        return json.loads((capture / "capture.json").read_text())["model"]["fingerprint"]

    return fingerprint


def test_the_fingerprint_survives_resharding_and_widening(fingerprint, tmp_path):
    model = make_llama()
    expected = documented_fingerprint(model.state_dict())
    model.save_pretrained(tmp_path / "wide", max_shard_size="60KB")
    model.bfloat16().save_pretrained(tmp_path / "narrow")
    assert fingerprint(tmp_path / "wide") == expected
    assert fingerprint(tmp_path / "narrow", threads=2) == expected


def test_the_fingerprint_orders_names_without_their_optional_prefix(fingerprint, tmp_path):
    make_text_model("GPT-2").save_pretrained(tmp_path / "gpt2")
    edit_json(tmp_path / "gpt2/config.json", tie_word_embeddings=False)
    tensors = load_file(tmp_path / "gpt2/model.safetensors")
    tensors["lm_head.weight"] = 2 * tensors["transformer.wte.weight"]
    save_file(tensors, tmp_path / "gpt2/model.safetensors")
    bare = {name.removeprefix("transformer."): each for name, each in tensors.items()}
    assert fingerprint(tmp_path / "gpt2") == documented_fingerprint(bare)


def test_the_fingerprint_leaves_out_what_is_not_read(fingerprint, folder):
    make_llama(tie_word_embeddings=True).save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    expected = documented_fingerprint(tensors)
    assert fingerprint(folder) == expected
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].bfloat16()
    tensors["model.rotary_emb.inv_freq"] = torch.ones(5)
    save_file(tensors, folder / "model.safetensors")
    assert fingerprint(folder) == expected


def test_one_bit_changed_in_place_changes_a_remembered_fingerprint(fingerprint, folder, tmp_path):
    make_llama().save_pretrained(folder)
    path = folder / "model.safetensors"
    original = fingerprint(folder)
    memos = tmp_path / "home/mlp-cache/fingerprints"
    time.sleep(SETTLING_SECONDS)
    assert fingerprint(folder) == original
    [memo] = memos.iterdir()
    memo.write_text("a" * 64)
    assert fingerprint(folder) == "a" * 64
    memo.write_text("damaged")
    assert fingerprint(folder) == memo.read_text() == original

    times = path.stat()
    seen = {original}
    for lowest_byte, pause in [(b"\1", 0), (b"\2", SETTLING_SECONDS)]:
        with path.open("r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(lowest_byte)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        time.sleep(pause)
        changed = fingerprint(folder)
        assert changed == documented_fingerprint(load_file(path))
        assert changed not in seen
        seen.add(changed)
