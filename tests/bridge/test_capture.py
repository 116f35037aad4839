"""The Python collector, against our engine's, and on architectures that the engine refuses."""

import json
import sys

import h5py
import hdf5plugin  # noqa: F401 (registers the Zstandard filter)
import numpy as np
import pytest
import torch
import transformers
from engine_support import divergences, greedy, json_lines, save_chat_model, their_logits, turns
from mlp_cache import MlpCacheError, WrongModelError, attach, capture, collect
from mlp_cache.models import generate, load_model
from safetensors.numpy import load_file
from tiny_families import DECODER, randomised
from tiny_models import STOP_TOKEN, make_llama, write_prompts
from tiny_pipeline import hashes, narrow_prompts

SIZES = DECODER | {"hidden_size": 40}
EXPERTS = {"intermediate_size": 72, "num_local_experts": 3, "num_experts_per_tok": 2}
FOREIGN = {
    "gpt_neox": SIZES | {"rotary_pct": 0.4},  # its MLP runs beside attention
    "gemma2": SIZES,  # a norm follows it
    "opt": SIZES | {"ffn_dim": 75, "word_embed_proj_dim": 40},  # it is no module
    "bloom": SIZES,  # it adds the residual itself
    "gpt_oss": SIZES | EXPERTS,  # it has experts, and returns a pair
}


def make_foreign(kind):
    config = transformers.AutoConfig.for_model(kind, **FOREIGN[kind])
    return randomised(transformers.AutoModelForCausalLM.from_config(config))


def sorted_rows(folder, layer):
    rows = load_file(folder / "rows.safetensors")
    order = np.lexsort([rows["position"], rows["document"]])
    with h5py.File(folder / f"layer_{layer:02}.h5") as file:
        arrays = rows | {name: dataset[:] for name, dataset in file.items()}
    return {name: array[order] for name, array in arrays.items()}


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    save_chat_model(folder / "model")
    questions = [turns(("user", f"Where is card {n % 25}? ça 🙂")) for n in range(30)]
    logs = [
        turns(("user", f"PIN {n}?"), ("assistant", "Yes."), ("user", "Why?"), ("assistant", "So."))
        for n in range(10)
    ]
    logs += [turns(*((role, f"{n}<|im_end|>") for role in ["user", "assistant"])) for n in range(9)]
    long = turns(("user", "card " * 200))
    records = [{"messages": each} for each in [*questions, *logs, long, turns(("user", "x" * 999))]]
    own = {"model": str(folder / "model"), "finish_reason": "length"}
    records += [{"messages": log[:2], **own} for log in logs]
    (folder / "log.jsonl").write_text(json_lines(records))
    return folder


@pytest.mark.parametrize(
    "options", [{}, {"answers": "keep", "limit": 20}, {"max_rows": 300}, {"shard": "1/2"}]
)
def test_it_writes_the_engines_capture(cli, chat, tmp_path, options):
    options = options | {"system": "Be brief.", "max_new_tokens": 5, "layers": "1-2"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    expected = cli.json(
        "collect", "-m", chat / "model", "-f", chat / "log.jsonl", *flags, "-o", theirs
    )
    model, tokenizer = load_model(chat / "model")
    assert collect(model, tokenizer, chat / "log.jsonl", ours, quiet=True, **options) == expected
    assert hashes(ours)["documents.safetensors"] == hashes(theirs)["documents.safetensors"]
    indexes = [json.loads((each / "capture.json").read_text()) for each in (ours, theirs)]
    assert indexes[0].pop("job_sha256") != indexes[1].pop("job_sha256")  # another engine ran it
    for index in indexes:
        del index["model"]["arithmetic"]  # of which Python lists more
    assert indexes[0] == indexes[1]
    for layer in 1, 2:
        found, wanted = sorted_rows(ours, layer), sorted_rows(theirs, layer)
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("kind", FOREIGN)
def test_an_architecture_that_the_engine_refuses_gets_a_table(cli, tmp_path, kind):
    make_foreign(kind).save_pretrained(tmp_path / "model")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(400, 0))
    flags = ["-m", tmp_path / "model", "-f", documents, "-o", tmp_path / "capture"]
    assert "mlp_cache.capture" in cli.refusal("collect", *flags)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    collect(model, None, documents, tmp_path / "capture", max_new_tokens=4, batch=200)
    cli("fit", tmp_path / "capture", "--regions", 12, "-o", tmp_path / "fit")
    cli(
        "pack",
        tmp_path / "fit",
        "--tau",
        0.05 if kind == "gemma2" else 0.01,
        "-o",
        tmp_path / "cache",
    )
    replayed = cli.json("verify", "--cache", tmp_path / "cache", "--replay", tmp_path / "capture")
    assert replayed["hit_rate"]["prompt"] > 0.1

    prompts = narrow_prompts(40, 1)
    original = their_logits(model, prompts)
    with attach(model, tmp_path / "cache", audit=1) as handle:
        cached = their_logits(model, prompts)
        greedy(model, prompts[0], 4)
    stats = handle.stats()
    assert stats["prompt"]["hit_rate"] > 0.1 and stats["generated"]["calls"] > 0
    assert stats["audit"]["violation_rate"] < 0.15
    assert 0 < divergences(original, cached).mean() < 0.01
    with pytest.raises(WrongModelError):
        attach(make_llama(), tmp_path / "cache")


def test_an_error_is_measured_where_the_later_norm_puts_it(tmp_path):
    """Scaling an MLP that a norm follows changes neither the model nor any relative error."""
    model = make_foreign("gemma2")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(20, 0))
    ratios = []
    for name in "before", "after":
        collect(model, None, documents, tmp_path / name, raw=True)
        rows = sorted_rows(tmp_path / name, 1)
        ratios.append((rows["y"] ** 2).sum(1) / rows["state_energy"])
        model.model.layers[1].mlp.down_proj.weight.data *= 8
    np.testing.assert_allclose(*ratios, rtol=1e-2)


def test_the_command_collects_and_refuses_as_the_engines_does(
    cli, chat, tmp_path, monkeypatch, capsys
):
    flags = ["-m", chat / "model", "-f", chat / "log.jsonl", "--limit", 9, "--max-new-tokens", 2]

    def main(*more):
        monkeypatch.setattr(sys, "argv", ["capture", *map(str, [*flags, "-q", *more])])
        return capture.main(), capsys.readouterr()

    status, printed = main("-o", tmp_path / "ours", "--json")
    assert status == 0
    assert json.loads(printed.out) == cli.json("collect", *flags, "-o", tmp_path / "theirs")
    for more, cause in (
        (["-o", tmp_path / "ours"], "--force"),
        (["-o", tmp_path / "new", "--temperature", 1], "unknown flag"),
        (["-o", tmp_path / "new", "-f", tmp_path / "absent"], "absent"),
    ):
        status, printed = main(*more)
        assert status == 2 and cause in printed.err


def test_a_failure_leaves_no_capture_and_a_whole_model(chat, tmp_path):
    model, tokenizer = load_model(chat / "model")
    with pytest.raises(MlpCacheError, match="no tokenizer"):
        collect(model, None, chat / "log.jsonl", tmp_path / "out")
    model.model.layers[1].mlp.register_forward_pre_hook(lambda _, x: x[0] * torch.nan)
    with pytest.raises(MlpCacheError, match="layer 1"):
        collect(
            model, tokenizer, chat / "log.jsonl", tmp_path / "out", max_new_tokens=0, quiet=True
        )
    assert not list(tmp_path.iterdir())
    assert not any("forward" in vars(module) for module in model.modules())


def test_generate_gives_the_tokens_of_run(cli, chat):
    model, tokenizer = load_model(chat / "model")
    model.generation_config.update(do_sample=True, repetition_penalty=2.0, eos_token_id=STOP_TOKEN)
    asked = ["run", "-m", chat / "model", "--question", "Where?", "--max-new-tokens", 9]
    for options, flags in ({"system": "Hi"}, ["--system", "Hi"]), ({"raw": True}, ["--raw"]):
        [result] = cli.json(*asked, *flags)["results"]
        assert generate(model, tokenizer, "Where?", max_new_tokens=9, **options) == result["ids"]
    with pytest.raises(MlpCacheError, match="model that sees"):
        generate(model, tokenizer, "Where?", image="photo.png")


def test_what_the_chat_template_lacks_is_refused(chat, tmp_path):
    model, tokenizer = load_model(chat / "model")
    for template, cause in (tokenizer.chat_template, "no thinking"), (None, "no chat template"):
        tokenizer.chat_template = template
        with pytest.raises(MlpCacheError, match=cause):
            generate(model, tokenizer, "Where?", thinking=True)
        with pytest.raises(MlpCacheError, match=cause):
            collect(model, tokenizer, chat / "log.jsonl", tmp_path / "out", thinking=True)
