"""`attach` on Transformers models, against our engine. With a GPU, on that too."""

import copy
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import mlp_cache
import pytest
import torch
import transformers
from engine_support import greedy, id_lines, load_oracle
from mlp_cache import MlpCacheError, WrongModelError, attach
from tiny_families import TinyQwen35, make_picture, make_text_model
from tiny_models import STOP_TOKEN, make_llama, random_prompts, write_prompts
from tiny_pipeline import COLLECT_FLAGS, LAYERS, NEW_TOKENS, TABLE, flipped, narrow_prompts

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
GROUPS = ["combined", "prompt", "generated", "vision", "other"]


@pytest.fixture(params=DEVICES)
def model(pipeline, request):
    return load_oracle(pipeline.model).to(request.param)


@pytest.fixture(scope="module")
def prompts(pipeline):
    return pipeline.unseen_prompts(30)


def run(cli, cache, prompts, *flags):
    return cli.json("run", "--cache", cache, "-f", "-", *flags, input=id_lines(prompts))


def rates(handle):
    return {group: handle.stats()[group]["hit_rate"] for group in GROUPS}


def answers(model, prompts, **options):
    return [greedy(model, prompt, NEW_TOKENS, **options) for prompt in prompts]


def padded(prompts, device, side="left"):
    def pad(rows):
        rows = list(map(torch.tensor, rows))
        return torch.nn.utils.rnn.pad_sequence(rows, True, padding_side=side).to(device)

    return {"input_ids": pad(prompts), "attention_mask": pad([1] * len(ids) for ids in prompts)}


def test_it_gives_the_engines_tokens_hits_and_audit(cli, pipeline, model, prompts):
    expected = run(cli, pipeline.cache, prompts, "--audit", 1)
    with attach(model, pipeline.cache, table=TABLE, audit=1) as handle:
        assert answers(model, prompts) == [result["ids"] for result in expected["results"]]
    assert rates(handle) == pytest.approx(expected["hit_rate"], abs=2e-3)
    assert 0.1 < handle.stats()["combined"]["hit_rate"] < 0.9
    audit = handle.stats()["audit"]
    assert audit["audited"] == handle.stats()["combined"]["hits"]
    assert audit["violations"] == pytest.approx(expected["audit"]["violations"], abs=1)
    assert audit["violations"] > 5
    assert handle.prompt["max_new_tokens"] == NEW_TOKENS


def test_the_mlp_runs_on_the_misses_alone(pipeline, model, prompts):
    rows = []
    for layer in model.model.layers:
        layer.mlp.up_proj.register_forward_hook(lambda _, x, y: rows.append(x[0].shape[1]))
    with attach(model, pipeline.cache) as handle:
        answers(model, prompts)
    counts = handle.stats()["combined"]
    assert sum(rows) == counts["calls"] - counts["hits"] and min(rows) > 0


@pytest.mark.parametrize(
    "options", [{}, {"cache_implementation": "static", "disable_compile": True}]
)
def test_a_batch_counts_neither_padding_nor_ended_answers(pipeline, model, prompts, options):
    model.generation_config.eos_token_id = [STOP_TOKEN, answers(model, prompts[:1])[0][1]]
    with attach(model, pipeline.cache) as singly:
        expected = answers(model, prompts)
    assert min(map(len, expected)) < NEW_TOKENS - 2
    inputs = padded(prompts, model.device)
    with attach(model, pipeline.cache) as together:
        whole = model.generate(**inputs, max_new_tokens=NEW_TOKENS, pad_token_id=7, **options)
    for row, answer in zip(whole[:, inputs["input_ids"].shape[1] :], expected, strict=True):
        assert row[: len(answer)].tolist() == answer
    assert together.stats() == singly.stats()


def test_a_plain_forward_takes_any_padding_and_any_way_in(pipeline, model, prompts):
    with attach(model, pipeline.cache) as singly:
        expected = [model(torch.tensor([ids], device=model.device)).logits[0] for ids in prompts]
    inputs = padded(prompts, model.device, "right")
    with attach(model, pipeline.cache) as together:
        logits = model(*inputs.values()).logits
    for row, alone in zip(logits, expected, strict=True):
        torch.testing.assert_close(row[: len(alone)], alone, atol=1e-4, rtol=0)
    with attach(model, pipeline.cache) as inner:
        embeddings = model.model.embed_tokens(inputs["input_ids"])
        model.model(inputs_embeds=embeddings, attention_mask=inputs["attention_mask"])
    assert together.stats() == singly.stats() == inner.stats()


def test_beams_find_what_they_would_without_a_state(pipeline, model, prompts):
    with attach(model, pipeline.cache) as handle:
        found = answers(model, prompts[:8], num_beams=3)
        assert handle.stats()["generated"]["hits"] > 0
        assert found == answers(model, prompts[:8], num_beams=3, use_cache=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_hits_as_often(cli, pipeline, model, prompts, dtype):
    expected = run(cli, pipeline.cache, prompts)["hit_rate"]["prompt"]
    with attach(model.to(dtype), pipeline.cache) as handle:
        assert model(**padded(prompts, model.device)).logits.dtype == dtype
    assert rates(handle)["prompt"] == pytest.approx(expected, abs=0.03)


def test_layers_can_be_chosen(cli, pipeline, model, prompts):
    for layers, flag in ([0, 2], "0,2"), ("1-2", "1-2"), ([], "none"):
        with attach(model, pipeline.cache, layers=layers) as handle:
            answers(model, prompts[:8])
        expected = run(cli, pipeline.cache, prompts[:8], "--layers", flag)["hit_rate"]
        assert rates(handle) == pytest.approx(expected, abs=0.01)


def test_threads_share_a_model(pipeline, model, prompts):
    with attach(model, pipeline.cache) as alone:
        expected = answers(model, prompts)
    with attach(model, pipeline.cache) as shared, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda ids: answers(model, [ids])[0], prompts)) == expected
    assert shared.stats() == alone.stats()


def test_the_model_is_restored_after_an_exception(pipeline, model, prompts):
    inputs = padded(prompts, model.device)
    before = model(**inputs).logits
    own = model.model.layers[0].mlp.forward = model.model.layers[
        0
    ].mlp.forward  # as accelerate does
    attributes = [set(vars(module)) for module in model.modules()]
    with pytest.raises(KeyError), attach(model, pipeline.cache, audit=0.5) as handle:
        assert not torch.equal(model(**inputs).logits, before)
        with pytest.raises(MlpCacheError, match="already"):
            attach(model, pipeline.cache)
        raise KeyError
    handle.detach()
    assert torch.equal(model(**inputs).logits, before)
    assert [set(vars(module)) for module in model.modules()] == attributes
    assert model.model.layers[0].mlp.forward is own
    assert handle.stats()["combined"]["calls"] == len(LAYERS) * sum(map(len, prompts))


def test_other_weights_are_refused(pipeline, model):
    attach(make_llama(), pipeline.cache).detach()  # the same ones, from no file
    changed = copy.deepcopy(model)
    changed.model.layers[2].self_attn.q_proj.weight.data[1, 1] *= 2
    for other in load_oracle(pipeline.other_model), changed, make_llama(num_hidden_layers=2):
        with pytest.raises(WrongModelError, match="other weights"):
            attach(other, pipeline.cache)
        assert not any("forward" in vars(module) for module in other.modules())


def test_mistakes_are_named(pipeline, model, prompts, cache):
    for options, cause in (
        ({"table": "absent"}, TABLE),
        ({"layers": [9]}, "9"),
        ({"audit": 2}, "share"),
        ({"cache": cache / "absent"}, "does not exist"),
    ):
        with pytest.raises(MlpCacheError, match=cause):
            attach(model, **{"cache": cache} | options)
    with pytest.raises(MlpCacheError, match="not a Transformers decoder"):
        attach(torch.nn.Linear(2, 2), cache)
    payload = cache / TABLE / "layer_00/payload.bin"
    payload.write_bytes(flipped(payload.read_bytes(), *range(0, payload.stat().st_size, 64)))
    with pytest.raises(MlpCacheError, match="payload.bin"), attach(model, cache):
        answers(model, prompts)


@pytest.mark.parametrize("family", ["GPT-2", "Qwen3", "Qwen3.5"])
def test_each_family_is_recognised_even_when_cast(cli, tmp_path, family):
    source = make_text_model(family)
    for weights in source.parameters():
        weights.data *= 1.001  # more than BF16 holds
    source.save_pretrained(tmp_path / "model")
    documents = write_prompts(tmp_path / "documents.jsonl", narrow_prompts(300, 0))
    cache, prompts = tmp_path / "cache", narrow_prompts(20, 1)
    flags = ["-m", tmp_path / "model", "-f", documents, *COLLECT_FLAGS]
    cli("build", *flags, "--tau", 0.2, "--regions", 12, "-o", cache)
    expected = run(cli, cache, prompts)["hit_rate"]["prompt"]
    for dtype in torch.float32, torch.bfloat16:
        model = load_oracle(tmp_path / "model").to(dtype)
        with attach(model, cache) as handle:
            answers(model, prompts)
        assert rates(handle)["prompt"] == pytest.approx(expected, abs=0.05) and expected > 0.1


@pytest.mark.parametrize("device", DEVICES)
def test_images_go_to_their_own_router(cli, tmp_path, device):
    seer = TinyQwen35(tmp_path / "model")
    (tmp_path / "seen").mkdir()
    for seed in range(150):
        picture = make_picture(32, 24, seed % 3)
        picture.putpixel((seed % 32, seed // 32), (255, 0, 0))
        picture.save(tmp_path / f"seen/{seed}.png")
    asked = ["--question", "Where?", *seer.flags, "--max-new-tokens", 5]
    recipe = ["--regions", 8, "--tau", 0.02, "-o", tmp_path / "cache"]
    cli("build", "-m", seer.folder, "-f", tmp_path / "seen", *asked, *recipe)
    picture.save(tmp_path / "new.png")
    expected = cli.json(
        "run", "--cache", tmp_path / "cache", *asked, "--image", tmp_path / "new.png"
    )
    inputs = {name: x.to(device) for name, x in seer.inputs("<image>Where?", [picture]).items()}
    model = transformers.AutoModelForImageTextToText.from_pretrained(seer.folder).to(device)
    with attach(model, tmp_path / "cache") as handle:
        whole = model.generate(**inputs, max_new_tokens=5, do_sample=False)
    [result] = expected["results"]
    assert whole[0].tolist() == result["prompt_ids"] + result["ids"]
    assert rates(handle) == pytest.approx(expected["hit_rate"]) and rates(handle)["vision"] > 0.3
    attach(load_oracle(seer.folder), tmp_path / "cache").detach()  # its decoder alone


def test_the_package_imports_without_pytorch():
    script = (
        "import sys, mlp_cache; assert 'torch' not in sys.modules; sys.modules['torch'] = None\n"
        "try: mlp_cache.attach\nexcept ImportError as error: print(error)"
    )
    folder = mlp_cache.__path__[0] + "/.."
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert "mlp-cache[model]" in done.stdout, done.stderr


def test_a_warning_that_is_an_error_still_detaches(pipeline, model):
    handle = attach(model, pipeline.cache, audit=1)
    answers(model, random_prompts(60, seed=3))
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="drifted"):
        handle.detach()
    assert handle.stats()["audit"]["drifted"]


def test_a_table_opens_whatever_the_locales_decimal_point(build, pipeline, tmp_path):
    subprocess.run(["localedef", "-i", "ps_AF", "-f", "UTF-8", tmp_path / "pashto"], check=True)
    script = """
import ctypes, locale, sys
locale.setlocale(locale.LC_NUMERIC, "pashto")
assert len(locale.localeconv()["decimal_point"].encode()) == 2
table = ctypes.byref(ctypes.c_void_p())
sys.exit(ctypes.CDLL(sys.argv[1]).mlpc_table_open(sys.argv[2].encode(), None, None, table, None))
"""
    command = [sys.executable, "-c", script, build / "lib/libmlpcache.so", pipeline.cache]
    subprocess.run(command, env={"LOCPATH": tmp_path}, check=True)
