"""tests/golden holds what each format version's release wrote, and what it meant. Those files never
change: for a new version, run this with a new folder. For one in tests/golden_layers, it writes
only a table, with INT4 directions and partial hits, and in tests/golden_models only a model.

The model is a converted one. Its tensors are kept as headers, and filled from a frozen stream.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

GOLDEN = Path(__file__).resolve().parent / "golden"
GOLDEN_LAYERS = GOLDEN.with_name("golden_layers")
GOLDEN_MODELS = GOLDEN.with_name("golden_models")
NAME = "example/golden"
COMMIT = 40 * "0"
PROMPT = [5, 3, 8, 4, 4, 7, 6, 3]
RECIPE = ["--regions", 3, "--rank", 3, "--tau", 0.3, "--budget", "16KiB", "--violation-target", 0.3]


def copy_model(source, folder):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.header"))
    for path in source.glob("*.header"):
        header = path.read_bytes()
        tensors = {name: each for name, each in json.loads(header).items() if "dtype" in each}
        content = struct.pack("<Q", len(header)) + header
        for name, tensor in sorted(tensors.items(), key=lambda item: item[1]["data_offsets"]):
            draw = np.random.RandomState(list(name.encode()))
            values = np.float32(draw.randint(-64, 64, tensor["shape"]) / 128 + ("norm" in name))
            is_short = tensor["dtype"] == "BF16"
            content += (values.ravel().view("<u2")[1::2] if is_short else values).tobytes()
        (folder / path.stem).write_bytes(content)
    return folder


def place_in_hub(source, home):
    """Under a hub name, so that no file holds a local path. Returns what finds it there."""
    repository = home / "hub" / f"models--{NAME.replace('/', '--')}"
    copy_model(source, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return {"HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "1"}


def keep_headers(model, folder):
    folder.mkdir(parents=True)
    for path in model.iterdir():
        content = path.read_bytes()
        if path.suffix != ".safetensors" and not path.name.startswith("report."):
            (folder / path.name).write_bytes(content)
        elif path.name.startswith("model"):
            [length] = struct.unpack_from("<Q", content)
            (folder / f"{path.name}.header").write_bytes(content[8 : 8 + length])


def tune_rows(fit, part):
    from safetensors.numpy import load_file

    [path] = fit.glob("layer_??_vision.safetensors" if part == "vision" else "layer_??.safetensors")
    bits = load_file(path)[f"{part}_tune_x"]
    return (bits.astype(np.uint32) << 16).view(np.float32)


def make(program, target, work):
    from engine_support import make_tokenizer, their_logits
    from numpy_reader import Table
    from tiny_families import TinyQwen35, make_picture
    from tiny_models import make_llama, random_prompts, write_prompts
    from tiny_pipeline import hashes
    from transformers import AutoModelForCausalLM

    def run(*arguments, **environment):
        command = [program, *map(str, arguments), "--json", "--quiet", "--device", "cpu"]
        return json.loads(subprocess.check_output(command, env=os.environ | environment))

    def build(name, source, *flags):
        hub = place_in_hub(source, work / name)
        folder = target / name
        outputs = ["--keep", folder, "-o", folder / "cache"]
        return run("build", "-m", NAME, *RECIPE, *flags, *outputs, **hub)["verify"]["hit_rate"]

    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(work / "teacher")
    sizes = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 2, "head_dim": 4}
    make_llama(vocab_size=len(tokenizer), **sizes).save_pretrained(work / "teacher")
    documents = write_prompts(work / "ids.jsonl", random_prompts(60, 0, 5, 8, vocabulary=9))
    flags = ["--layers", 1, "--steps", 1, "--no-trials", "--engram-layers", 0, "--engram-slots", 31]
    flags += ["--engram-values", 2, "-m", work / "teacher", "-o", work / "student"]
    run("distill", "-f", documents, "--max-new-tokens", 0, *flags)
    keep_headers(work / "student", target / "model")
    model = AutoModelForCausalLM.from_pretrained(
        copy_model(target / "model", work / "filled"), dtype="float32", trust_remote_code=True
    )

    keep_headers(TinyQwen35(work / "seer").folder, work / "seer_headers")
    (work / "scans").mkdir()
    for seed in range(24):
        make_picture(24, 24, seed).save(work / f"scans/{seed}.png")
    scans = ["-f", work / "scans", "--question", "card", *TinyQwen35.flags, "--max-new-tokens", 2]

    expected = {
        "logits": their_logits(model.eval(), [PROMPT])[-1, :40].tolist(),
        "text": build(
            "text", target / "model", "-f", documents, "--max-new-tokens", 3, "--layers", 1
        ),
        "images": build("images", work / "seer_headers", *scans, "--layers", 2),
    }
    answer = Table(target / "text/cache").layers[1].lookup(tune_rows(target / "text/fit", "other"))
    expected["hits"] = answer.hit.tolist()
    expected["output_sums"] = np.nan_to_num(answer.outputs).sum(1).tolist()
    expected["files"] = hashes(target)
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


def make_layer(program, target, work):
    from numpy_reader import Table
    from tiny_models import make_llama, random_prompts, write_prompts
    from tiny_pipeline import hashes

    make_llama(num_hidden_layers=1).save_pretrained(work / "llama")
    keep_headers(work / "llama", target / "model")
    options = {"env": os.environ | place_in_hub(target / "model", work / "hub")}
    documents = write_prompts(work / "ids.jsonl", random_prompts(400, 0, 5, 8, vocabulary=9))
    flags = ["-m", NAME, "-f", documents, "--max-new-tokens", 4, "--regions", 12, "--rank", 20]
    flags += ["--tau", 0.02, "--violation-target", 0.3, "--budget", "20KiB", "--partial", "on"]
    flags += ["--no-drafts", "--keep", work / "kept", "-o", target / "cache"]
    subprocess.run([program, "build", *map(str, flags), "--device", "cpu"], check=True, **options)
    layer = Table(target / "cache").layers[0]
    assert layer.ranks.max() > layer.wide_rank
    rows = tune_rows(work / "kept/fit", "other")[:40]
    answer = layer.lookup(rows)
    prompts = write_prompts(target / "new.jsonl", random_prompts(30, 1, 9, 12, vocabulary=9))
    command = [program, "verify", "--cache", target / "cache", "-f", prompts, "--json"]
    report = json.loads(subprocess.check_output(command, **options))
    expected = {key: report[key]["generated"] for key in ["partial_hit_rate", "work_saved"]}
    expected |= {"kl": report["kl"], "rows": rows.tolist(), "hits": answer.hit.tolist()}
    expected |= {
        "output_sums": np.nan_to_num(answer.outputs).sum(1).tolist(),
        "files": hashes(target),
    }
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


def make_model(program, target, work):
    from engine_support import their_logits
    from tiny_models import make_llama, random_prompts, write_prompts
    from tiny_pipeline import hashes
    from transformers import AutoModelForCausalLM

    make_llama(num_hidden_layers=2).save_pretrained(work / "teacher")
    documents = write_prompts(work / "ids.jsonl", random_prompts(60, 0, 5, 8, vocabulary=9))
    flags = ["-m", work / "teacher", "-f", documents, "--max-new-tokens", 0, "--steps", 1]
    flags += ["--window", 2, "--store", 2, "--retrieval-heads", 0.25, "--retrieval-store", 5]
    flags += ["--no-trials", "--device", "cpu", "-o", work / "student"]
    subprocess.run([program, "distill", *map(str, flags)], check=True)
    keep_headers(work / "student", target / "model")
    model = AutoModelForCausalLM.from_pretrained(
        copy_model(target / "model", work / "filled"), dtype="float32", trust_remote_code=True
    )
    prompt = random_prompts(1, 1, 30, 30, vocabulary=9)[0]
    expected = {"prompt": prompt, "logits": their_logits(model.eval(), [prompt])[-1, :40].tolist()}
    expected["files"] = hashes(target)
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        target = Path(sys.argv[2]).resolve()
        makers = {GOLDEN_LAYERS: make_layer, GOLDEN_MODELS: make_model}
        makers.get(target.parent, make)(sys.argv[1], target, Path(work))
