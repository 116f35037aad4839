"""Python and the engine agree on Qwen3.5 in the forms in which it is published and saved again."""

import json

import numpy as np
import pytest
import torch
import transformers
from engine_support import edit_json, load_oracle
from huggingface_hub import constants
from mlp_cache import collect
from mlp_cache._identity import loading_options
from mlp_cache.models import _as_people_see_it, generate, load_model
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_families import TinyQwen35
from tiny_models import random_prompts, write_prompts


@pytest.fixture
def published(tmp_path):
    """In BF16, but for a few tensors."""
    folder = TinyQwen35(tmp_path / "published").folder
    tensors = load_file(folder / "model.safetensors")
    mixed = {name: x * 1.001 if "A_log" in name else x.bfloat16() for name, x in tensors.items()}
    save_file(mixed, folder / "model.safetensors")
    edit_json(folder / "config.json", dtype="bfloat16")
    return folder


@pytest.fixture
def described(cli, tmp_path):
    """What a capture says of its model, which is a folder for the engine or a model in memory."""
    documents = write_prompts(tmp_path / "documents.jsonl", random_prompts(3, 0, 5, 8))
    output = tmp_path / "capture"

    def described(model):
        if isinstance(model, torch.nn.Module):
            collect(model, None, documents, output, raw=True, force=True)
        else:
            cli("collect", "-m", model, "-f", documents, "--raw", "-o", output, "--force")
        described = json.loads((output / "capture.json").read_text())["model"]
        del described["arithmetic"]  # of which Python lists more
        return described

    return described


def load_whole(name, **options):
    return transformers.AutoModelForImageTextToText.from_pretrained(name, **options)


def test_mixed_dtypes(published, described):
    expected = described(published)
    rounded = load_whole(published, dtype="auto")
    assert described(rounded) == described(rounded.float()) == expected
    assert described(load_oracle(published)) == expected
    changed = load_whole(published, dtype="float32")
    changed.model.language_model.layers[0].linear_attn.A_log.data *= 1.0001
    assert described(changed) != expected


def test_the_decoder_saved_alone(published, described, tmp_path):
    load_oracle(published).save_pretrained(tmp_path / "tuned", max_shard_size="100KB")
    assert described(load_oracle(tmp_path / "tuned")) == described(tmp_path / "tuned")


def test_a_fine_tune_with_its_tensors_misnamed(published, described):
    expected = described(published)
    tensors = {
        name.replace("language_model.", 3 * "language_model.").replace(
            "model.visual.", "model.language_model.visual."
        ): x.clone()
        for name, x in load_file(published / "model.safetensors").items()
    }
    save_file(tensors, published / "model.safetensors")
    options = loading_options(transformers.AutoConfig.from_pretrained(published))
    assert described(published) == described(load_whole(published, **options)) == expected


def test_the_tower_left_out(published, described):
    tensors = load_file(published / "model.safetensors")
    kept = {name: x.clone() for name, x in tensors.items() if "visual" not in name}
    save_file(kept, published / "model.safetensors")
    expected = described(published)
    assert described(load_whole(published)) == described(load_oracle(published)) == expected


def test_weights_that_the_files_lack_still_count(published, described):
    model = load_oracle(published)
    save_file({"other": torch.ones(1)}, (published / "new").with_suffix(".safetensors"))
    (published / "new.safetensors").replace(published / "model.safetensors")
    before = described(model)
    model.model.norm.weight.data += 1
    assert described(model) != before


def test_a_commit_that_is_no_branch(published, described, tmp_path, monkeypatch):
    expected = described(published) | {"name": "example/model", "revision": 40 * "a"}
    snapshots = tmp_path / "hub/models--example--model/snapshots"
    other = TinyQwen35(snapshots / (40 * "0")).folder
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    model = load_whole(published.rename(other.with_name(40 * "a")))
    model.name_or_path = "example/model"
    assert described(model) == expected


def test_a_conversion_keeps_its_identity_tokenizer_and_stop_tokens(
    cli, published, described, tmp_path
):
    tensors = {name: x.clone() for name, x in load_file(published / "model.safetensors").items()}
    tensors["lm_head.weight"] = tensors["model.language_model.embed_tokens.weight"].clone()
    save_file(tensors, published / "model.safetensors")
    edit_json(published / "config.json", tie_word_embeddings=True)
    edit_json(published / "generation_config.json", eos_token_id=0)
    edit_json(published / "tokenizer_config.json", tokenizer_class="Qwen2Tokenizer")
    folder, documents = tmp_path / "converted", tmp_path / "documents.jsonl"
    flags = [
        "-f",
        documents,
        "--raw",
        "--engram-layers",
        0,
        "--steps",
        1,
        "--length",
        8,
        "--no-trials",
        "--engram-slots",
        53,
    ]
    cli("distill", "-m", published, *flags, "-o", folder)
    student, tokenizer = load_model(folder, dtype="bfloat16", trust_remote_code=True)
    assert described(student) == described(folder)
    assert type(tokenizer) is type(transformers.AutoTokenizer.from_pretrained(published))
    assert set(student.generation_config.eos_token_id) == {0, tokenizer.eos_token_id}


def test_a_sixteen_bit_scan_is_scaled():
    levels = np.arange(0, 1 << 16, 127, dtype=np.uint16)[None]
    seen = np.asarray(_as_people_see_it(Image.fromarray(levels)))
    assert (seen == (levels >> 8)[..., None]).all()


def test_a_turn_ends_at_the_tokenizers_end_token(cli, published):
    tokenizer = transformers.AutoTokenizer.from_pretrained(published)
    model = load_oracle(published)
    whole = generate(model, tokenizer, "Where", raw=True, max_new_tokens=6)
    [end] = tokenizer.convert_ids_to_tokens(whole[2:3])
    tokenizer.add_special_tokens({"eos_token": end})
    tokenizer.save_pretrained(published)
    asked = ["--question", "Where", "--raw", "--max-new-tokens", 6]
    [result] = cli.json("run", "-m", published, *asked)["results"]
    ours = generate(model, tokenizer, "Where", raw=True, max_new_tokens=6)
    assert ours == result["ids"] == whole[: whole.index(whole[2]) + 1] != whole
