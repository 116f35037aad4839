"""Every command on a tiny Qwen3.5 with images, and both routers against the NumPy reader."""

import base64
import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from engine_support import json_lines
from numpy_reader import Table
from PIL import Image
from safetensors.numpy import load_file
from tiny_families import TinyQwen35, make_picture
from tiny_pipeline import flipped, hashes

QUESTION = "Where is my card?"
LAYERS = 4
BUDGET, BUDGET_BYTES = "48KiB", 48 * 1024
PROMPT = ["--chat-template", "qwen3.5", "--max-new-tokens", 8]
RECIPE = ["--regions", 24, "--tau", 0.01, "--budget", BUDGET, "--violation-target", 0.15]


def write_scans(folder, seeds):
    """Three pictures of 12 tokens, each time under other noise."""
    folder.mkdir()
    for seed in seeds:
        clean = np.array(make_picture(32, 24, seed % 3))
        noise = np.random.default_rng(seed).integers(0, 24, clean.shape, np.uint8)
        Image.fromarray(clean + noise).save(folder / f"{seed}.png")
    return sorted(folder.iterdir())


class Scans:
    def __init__(self, cli, folder):
        self.seer = TinyQwen35(folder / "model")
        self.seen, self.unseen = folder / "seen", folder / "unseen"
        self.cache, self.kept = folder / "cache", folder / "kept"
        write_scans(self.seen, range(300))
        self.paths = write_scans(self.unseen, range(300, 312))
        self.model = ["-m", self.seer.folder, *PROMPT]
        self.documents = [*self.model, "-f", self.seen, "--question", QUESTION]
        self.report = cli.json(
            "build", *self.documents, *RECIPE, "-o", self.cache, "--keep", self.kept
        )
        self.held_out = ["-f", self.unseen, "--question", QUESTION]


@pytest.fixture(scope="module")
def scans(cli, tmp_path_factory):
    return Scans(cli, tmp_path_factory.mktemp("scans"))


def test_each_router_has_its_regions_and_its_share_of_the_budget(cli, scans):
    for layer in Table(scans.cache).layers.values():
        manifest = layer.manifest
        assert manifest["other"]["predictors"] > 0 and manifest["vision"]["predictors"] > 0
        assert 0 < manifest["vision"]["budget"] < manifest["budget"] == BUDGET_BYTES
        assert manifest["payload_bytes"] + manifest["control_bytes"] <= BUDGET_BYTES
    rates = scans.report["verify"]["hit_rate"]
    assert rates["vision"] > 0.2 and rates["other"] > 0.2
    for folder in scans.cache, scans.kept / "fit":
        assert "Vision" in cli("inspect", folder).stdout


def cached_pass(seer, table, inputs):
    """Transformers, with the reader in front of its MLPs. Returns its logits and its hits."""
    is_image = inputs["mm_token_type_ids"][0].numpy() == 1
    counts, handles = Counter(), []

    def answer(layer, x, y):
        for name, part, rows in ("vision", layer.vision, is_image), ("other", layer, ~is_image):
            answers = part.lookup(x[0].numpy())
            hit = answers.hit & rows & (np.arange(len(rows)) > 0)
            y[0, hit] = torch.from_numpy(answers.outputs[hit]).float()
            counts.update({("hits", name): hit.sum(), ("calls", name): rows.sum()})

    for number, block in enumerate(seer.model.model.language_model.layers):
        hook = lambda _, x, y, layer=table.layers[number]: answer(layer, *x, y)  # noqa: E731
        handles.append(block.mlp.register_forward_hook(hook))
    with torch.no_grad():
        logits = seer.model(**inputs).logits[0]
    for handle in handles:
        handle.remove()
    return logits, counts


def test_hits_and_answers_are_the_readers(cli, scans):
    report = cli.json("run", "--cache", scans.cache, *scans.held_out, "--max-new-tokens", 1)
    table, counts = Table(scans.cache), Counter()
    for path, result in zip(scans.paths, report["results"], strict=True):
        inputs = scans.seer.inputs("<image>" + QUESTION, [Image.open(path)])
        logits, more = cached_pass(scans.seer, table, inputs)
        counts += more
        assert result["prompt_ids"] == inputs["input_ids"][0].tolist()
        assert result["ids"] == [logits[-1].argmax()]
    for name in "vision", "other":
        expected = counts["hits", name] / counts["calls", name]
        assert 0 < report["hit_rate"][name] == pytest.approx(expected, abs=0.005)


def test_run_prints_the_answer_and_both_hit_rates(cli, scans):
    done = cli("run", "--cache", scans.cache, "--image", scans.paths[0], "--question", QUESTION)
    assert "vision" in done.stdout.lower() and "other" in done.stdout.lower()


def test_no_layers_change_nothing(cli, scans):
    verify = ["verify", "--cache", scans.cache, *scans.held_out]
    assert cli.json(*verify)["kl"] > 0
    report = cli.json(*verify, "--layers", "none")
    assert (report["kl"], report["hit_rate"]["vision"], report["documents"]) == (0, 0, 12)


def test_documents_that_the_build_saw_are_known_by_their_pixels(cli, scans, tmp_path):
    Image.open(scans.seen / "0.png").save(tmp_path / "renamed.png", compress_level=0)
    flags = ["--cache", scans.cache, *scans.held_out, "-f", tmp_path]
    assert cli.json("verify", *flags)["seen_in_build"] == 1


def test_two_images_share_no_prefix(scans):
    rows = load_file(scans.kept / "capture/rows.safetensors")
    assert Counter(rows["document"][rows["kind"] == 2]) == dict.fromkeys(range(300), 12)


def test_a_cache_built_on_text_misses_on_every_image_token(cli, scans, tmp_path):
    lines = "".join(f"Where is card {number}?\n" for number in range(200))
    cli("build", *scans.model, "-f", "-", *RECIPE, "-o", tmp_path / "cache", input=lines)
    rates = cli.json("run", "--cache", tmp_path / "cache", *scans.held_out)["hit_rate"]
    assert rates["vision"] == 0 < rates["other"]


@pytest.mark.slow
def test_stages_repeat_the_build_at_another_batch_and_thread_count(cli, scans, tmp_path):
    capture, fit, cache = (tmp_path / name for name in ["capture", "fit", "cache"])
    cli("collect", *scans.documents, "--batch", 5, "--threads", 2, "-o", capture)
    cli("fit", capture, *RECIPE[:2], "--budget", BUDGET, "-o", fit)
    cli("pack", fit, *RECIPE[2:], "-o", cache)
    assert hashes(cache) == hashes(scans.cache)


def test_max_kl_and_sweep_need_no_image_files(cli, scans, tmp_path):
    fit, cache = scans.kept / "fit", tmp_path / "cache"
    away = scans.seen.rename(tmp_path / "away")
    try:
        report = cli.json("pack", fit, "--max-kl", 0.01, "--max-foreign-kl", 1, "-o", cache)
        sweep = cli.json("sweep", fit, "--tau", 0.01, "--budget", BUDGET, "-o", tmp_path / "sweep")
    finally:
        away.rename(scans.seen)
    assert len(report["search"]["vision_sensitivities"]) == LAYERS
    assert report["search"]["tune_kl"] <= 0.01
    assert cli.json("verify", "--cache", cache, *scans.held_out)["hit_rate"]["vision"] > 0
    assert max(setting["hit_rate"]["vision"] or 0 for setting in sweep["settings"]) > 0


def test_max_kl_pays_a_twentieth_for_an_image_hit(cli, scans, tmp_path):
    flags = "--max-kl", 1e-4, "--max-foreign-kl", 1, "--tau", 1, "--violation-target", 1
    report = cli.json("pack", scans.kept / "fit", *flags, "-o", tmp_path / "cache")
    search, layer = report["search"], report["layers"][0]
    text_price = layer["tau"] * search["sensitivities"][0]
    image_price = layer["vision"]["tau"] * search["vision_sensitivities"][0]
    assert image_price == pytest.approx(text_price / 20)


def test_a_damaged_vision_router_is_named(cli, scans, tmp_path):
    cache = shutil.copytree(scans.cache, tmp_path / "cache")
    router = cache / "routers/layer_01/vision.safetensors"
    router.write_bytes(flipped(router.read_bytes(), -1))
    assert "vision.safetensors" in cli.refusal("verify", "--cache", cache, status=1)
    assert "vision.safetensors" in cli.refusal("run", "--cache", cache, *scans.held_out)


def test_every_way_to_give_an_image_gives_one_prompt(cli, scans, tmp_path):
    (tmp_path / "my scans").mkdir()
    path = Path(shutil.copy(scans.paths[0], tmp_path / "my scans/é.PNG"))
    url = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    files = {
        "a.jsonl": [
            {"text": QUESTION, "image": name} for name in ["my scans/é.PNG", "my scans\\é.PNG", url]
        ],
        "b.jsonl": [{"messages": [{"role": "user", "content": parts}]}],
        "c.jsonl": [{"question": "<image>" + QUESTION, "images": [f"file://{path}"]}],
    }
    for name, records in files.items():
        (tmp_path / name).write_text(json_lines(records))
    with (tmp_path / "d.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(
            [["Image", "Text"], ["my scans/é.PNG", QUESTION]]
        )
    (tmp_path / "e.csv").write_text(f'images,text\n"[""my scans/é.PNG""]",{QUESTION}\n')
    (path.parent / "._é.PNG").write_text("a Mac's")
    sources = [word for name in [*files, "d.csv", "e.csv"] for word in ("-f", tmp_path / name)]
    sources += ["-f", path.parent, "--question", QUESTION]
    report = cli.json("collect", *scans.model, *sources, "-o", tmp_path / "capture")
    assert (report["documents"]["used"], report["distinct_documents"]) == (8, 1)


def test_unusable_images_are_named_or_counted(cli, scans, pipeline, tmp_path):
    (tmp_path / "cut.png").write_bytes(scans.paths[0].read_bytes()[:99])
    for name in "cut.png", "absent.png":
        (tmp_path / "list.jsonl").write_text("\n" + json_lines([{"text": "?", "image": name}]))
        refusal = cli.refusal("run", *scans.model, "-f", tmp_path / "list.jsonl")
        assert "list.jsonl: line 2" in refusal and name in refusal
    assert "--question" in cli.refusal("run", *scans.model, "-f", scans.unseen)
    records = [
        {"text": "?", "image": name} for name in ["https://example.org/a.png", str(scans.paths[0])]
    ]
    done = cli("run", *scans.model, "-f", "-", "--json", input=json_lines(records))
    assert json.loads(done.stdout)["dropped"] == 1 and "download it" in done.stderr
    blind = ["-m", pipeline.model, "--image", scans.paths[0], "--question", QUESTION, "--raw"]
    assert "image" in cli.refusal("run", *blind)


def test_eval_scores_answers_about_images(cli, scans, tmp_path):
    seer, table = scans.seer, Table(scans.cache)
    choices = ["card", "way", "machine", "days", "you", "PIN", "It", "Can"]
    records, best = [], {"original": [], "cached": []}
    for path in scans.paths:
        prompt = seer.inputs("<image>" + QUESTION, [Image.open(path)])
        scores = {name: [] for name in best}
        for choice in choices:
            answer = seer.tokenizer.encode(choice)
            ids = torch.cat([prompt["input_ids"], torch.tensor([answer])], 1)
            inputs = prompt | {
                "input_ids": ids,
                "mm_token_type_ids": (ids == seer.placeholder).int(),
            }
            with torch.no_grad():
                passes = seer.model(**inputs).logits[0], cached_pass(seer, table, inputs)[0]
            for name, logits in zip(best, passes, strict=True):
                rows = logits[-len(answer) - 1 : -1].log_softmax(1)
                scores[name].append(rows[range(len(answer)), answer].sum() / len(choice))
        for name in best:
            best[name].append(int(np.argmax(scores[name])))
        records.append(
            {
                "context": QUESTION,
                "image": str(path),
                "choices": [f" {choice}" for choice in choices],
                "answer": best["original"][-1],
            }
        )
    (tmp_path / "task.jsonl").write_text(json_lines(records))
    report = cli.json("eval", "--cache", scans.cache, "--task", tmp_path / "task.jsonl")
    marks = report["mean"]["acc_norm"]
    assert marks["original"] == 1
    assert marks["cached"] == pytest.approx(np.mean(np.equal(*best.values())))
    assert report["hit_rate"]["vision"] > 0.2
