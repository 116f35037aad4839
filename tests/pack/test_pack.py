"""pack's budget, the cache that it joins, and what it and `fit` do with bad input."""

import json
import re
import resource
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from numpy_reader import Table
from safetensors.numpy import load_file, save_file
from tiny_models import write_prompts
from tiny_pipeline import (
    FIT_FLAGS,
    LAYERS,
    PACK_FLAGS,
    TABLE,
    TAU,
    WIDTH,
    flipped,
    hashes,
    write_checksums,
)


def layer_bytes(layer):
    return sum((layer.folder / name).stat().st_size for name in ["payload.bin", "control.npz"])


def test_the_budget_is_a_hard_limit(pipeline, tmp_path):
    refusal = pipeline.pack(tmp_path / "cache", "--budget", "100B", status=2).stderr
    least = int(re.search(r"give (\d+)B or more", refusal)[1])
    pipeline.pack(tmp_path / "cache", "--budget", f"{least - 1}B", status=2)
    assert not list(tmp_path.iterdir())
    sizes = []
    for budget in least, least + 3000, 20001, 33333, 2**30:
        cache = tmp_path / str(budget)
        done = pipeline.pack(cache, "--budget", f"{budget}B")
        assert "in total" in done.stderr.splitlines()[0]
        sizes.append(max(map(layer_bytes, Table(cache).layers.values())))
        assert sizes[-1] <= budget
    assert sizes == sorted(set(sizes)) and sizes[3] >= 0.9 * 33333


def test_a_gate_is_never_loosened_past_tau(pipeline, tmp_path):
    pipeline.pack(tmp_path / "loose", "--violation-target", 1)
    pipeline.pack(tmp_path / "tight", "--violation-target", 0.01)
    for layer in LAYERS:
        loose, tight = (Table(tmp_path / name).layers[layer] for name in ["loose", "tight"])
        assert (
            tight.control["gate_threshold"] <= loose.control["gate_threshold"] <= np.log(1.5 * TAU)
        )
        other = tight.manifest["other"]
        assert other["tune_violations"] <= 0.01 * other["tune_hits"]


def test_a_table_that_never_hits_says_so_and_works(cli, pipeline, tmp_path):
    assert "larger --tau" in pipeline.pack(tmp_path / "cache", "--tau", 1e-12).stdout
    assert not any(layer.predictors for layer in Table(tmp_path / "cache").layers.values())
    report = cli.json("verify", "--cache", tmp_path / "cache", "--replay", pipeline.capture)
    assert (report["hit_rate"]["combined"], report["violation_rate"]) == (0, None)
    new = write_prompts(tmp_path / "new.jsonl", pipeline.unseen_prompts(20))
    for flags in ["--replay", pipeline.capture], ["-f", new]:
        text = cli("verify", "--cache", tmp_path / "cache", *flags).stdout
        assert "Hit rate: 0.0%" in text and not re.search(r"\bnan\b|violat", text, re.IGNORECASE)


@pytest.mark.parametrize(
    "flags, name",
    [
        ([], "cache_32mib"),
        (["--budget", 1], "cache_1gib"),
        (["--budget", 0.5], "cache_512mib"),
        (["--budget", "50001B"], "cache_50001b"),
        (["--table", "v1.2-a_B"], "v1.2-a_B"),
    ],
)
def test_table_names(cli, pipeline, tmp_path, flags, name):
    cache = tmp_path / "cache"
    assert cli.json("pack", pipeline.fit, "--layers", 1, "-o", cache, *flags)["table"] == name
    assert list(Table(cache, name).layers) == [1]
    cli("verify", "--cache", cache, "--table", name)


@pytest.mark.parametrize("name", ["../up", "a/b", ".", "routers", "Configs", "é", "x" * 101])
def test_bad_table_names(pipeline, tmp_path, name):
    assert "--table" in pipeline.pack(tmp_path / "cache", "--table", name, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_table_sets_share_routers(cli, pipeline, cache):
    before = hashes(cache)
    pipeline.pack(cache, "--table", "cache", "--tau", 0.05, "--layers", "1-2")
    after = hashes(cache)
    assert [name for name in before if before[name] != after[name]] == ["README.md", "SHA256SUMS"]
    assert all(
        re.match(r"(drafts/)?cache/|configs/cache\.json", name) for name in after.keys() - before
    )
    cli("verify", "--cache", cache)
    replay = ["verify", "--replay", pipeline.capture, "--cache"]
    assert f"--table from cache, {TABLE}" in cli.refusal(*replay, cache)
    assert cli.json(*replay, cache, "--table", TABLE) == cli.json(*replay, pipeline.cache)

    # Replacing one set leaves the other whole, though its name begins the same way.
    pipeline.pack(cache, "--table", "cache", "--layers", 0, "--force")
    assert sorted(path.name for path in (cache / "cache").glob("layer_*")) == ["layer_00"]
    assert list(Table(cache, TABLE).layers) == LAYERS
    cli("verify", "--cache", cache)


def test_adding_a_table_does_not_bless_damage(cli, pipeline, cache):
    path = cache / TABLE / "documents.safetensors"
    path.write_bytes(flipped(path.read_bytes(), 1000))
    pipeline.pack(cache, "--table", "second")
    assert str(path) in cli.refusal("verify", "--cache", cache, status=1)


def test_other_routers_may_only_replace_the_last_table(cli, pipeline, cache, tmp_path):
    cli("fit", pipeline.capture, "--regions", 5, "--layers", 1, "-o", tmp_path / "fit")
    pack = ["pack", tmp_path / "fit", *PACK_FLAGS, "-o", cache, "--force"]
    assert "other routers" in cli.refusal(*pack, "--table", "second")
    assert hashes(cache) == hashes(pipeline.cache)
    cli(*pack)
    assert len(Table(cache).layers[1].ranks) == 5
    assert [path.name for path in (cache / "routers").iterdir()] == ["layer_01"]
    cli("verify", "--cache", cache)


def test_a_router_that_no_other_table_uses_may_change(cli, pipeline, cache, tmp_path):
    pipeline.pack(cache, "--table", "second", "--layers", 0)
    cli("fit", pipeline.capture, "--regions", 5, "--layers", 1, "-o", tmp_path / "fit")
    cli("pack", tmp_path / "fit", *PACK_FLAGS, "-o", cache, "--force")
    assert len(Table(cache, TABLE).layers[1].ranks) == 5
    assert sorted(path.name for path in (cache / "routers").iterdir()) == ["layer_00", "layer_01"]
    cli("verify", "--cache", cache)


def test_force_replaces_the_table_and_nothing_of_the_users(cli, pipeline, cache):
    (cache / ".git").mkdir()
    own = ["README.md", ".git/HEAD", "configs/notes.txt"]
    for name in own:
        (cache / name).write_text(name)
    (cache / "link").symlink_to("README.md")
    before = hashes(cache)
    assert "--force" in pipeline.pack(cache, "--tau", 0.05, status=2).stderr
    assert hashes(cache) == before
    pipeline.pack(cache, "--tau", 0.05, "--force")
    pipeline.pack(cache, "--table", "second")
    assert Table(cache, TABLE).layers[0].manifest["tau"] == 0.05
    assert [(cache / name).read_text() for name in own] == own and (cache / "link").is_symlink()
    cli("verify", "--cache", cache)


def test_an_input_is_never_the_output(cli, pipeline, tmp_path):
    for command, source in ("fit", pipeline.capture), ("pack", pipeline.fit):
        folder = shutil.copytree(source, tmp_path / command)
        (tmp_path / f"{command}_link").symlink_to(folder)
        for output in folder, tmp_path / f"{command}_link":
            assert "give -o a new folder" in cli.refusal(command, folder, "-o", output, "--force")
        assert hashes(folder) == hashes(source)


@pytest.mark.parametrize("limit", [0, 10_000, 30_000])
def test_a_failing_write_leaves_the_old_cache(pipeline, cache, limit):
    def cap_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = pipeline.pack(cache, "--tau", 0.05, "--force", status=3, preexec_fn=cap_file_size)
    assert "File too large" in done.stderr
    assert hashes(cache) == hashes(pipeline.cache)
    assert list(cache.parent.iterdir()) == [cache]


@pytest.mark.parametrize(
    "moment",
    [
        f"{TABLE}/layer_02",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ["routers", "configs", "SHA256SUMS"]
        ),
    ],
)
def test_a_kill_leaves_the_old_cache_or_the_new(cli, pipeline, cache, tmp_path, moment):
    pipeline.pack(tmp_path / "new", "--tau", 0.05)
    old, new = hashes(cache), hashes(tmp_path / "new")
    pack = ["pack", pipeline.fit, *PACK_FLAGS, "--tau", 0.05, "-o", cache, "--force", "--quiet"]
    staging = tmp_path / "cache.mlpc-partial" / "new"
    with subprocess.Popen([cli.path, *map(str, pack)], env=cli.environment) as process:
        while process.poll() is None and not (staging / moment).exists():
            pass
        process.kill()
    assert hashes(cache) in (old, new)
    pipeline.pack(cache, "--force")
    assert hashes(cache) == old and not staging.parent.exists()


@pytest.mark.parametrize("batch, threads", [(1, 2), (7, 3)])
def test_bytes_do_not_depend_on_threads_or_batches(cli, pipeline, tmp_path, batch, threads):
    capture, fit, cache = (tmp_path / name for name in ["capture", "fit", "cache"])
    cli("collect", *pipeline.collect_flags, "--batch", batch, "-o", capture)
    assert hashes(capture) != hashes(pipeline.capture)
    env = {"TZ": "NPT-5:45"}
    cli("fit", capture, *FIT_FLAGS, "--threads", threads, "-o", fit, env=env)
    cli("pack", fit, *PACK_FLAGS, "--threads", threads, "-o", cache, env=env)
    assert hashes(fit) == hashes(pipeline.fit)
    assert hashes(cache) == hashes(pipeline.cache)


@pytest.mark.parametrize("command, kind", [("fit", "capture"), ("pack", "fit")])
def test_a_damaged_input_is_named(cli, pipeline, tmp_path, command, kind):
    folder = shutil.copytree(getattr(pipeline, kind), tmp_path / kind)
    for name in hashes(folder):
        if re.search("layer_0[12]", name):
            continue
        path = folder / name
        content = path.read_bytes()
        changes = [content[: len(content) // 2], flipped(content, 0), None]
        if kind == "fit" or path.suffix == ".h5":
            changes.append(flipped(content, len(content) // 2))
        for damaged in changes:
            path.unlink(missing_ok=True)
            if damaged is not None:
                path.write_bytes(damaged)
            assert name in cli.refusal(command, folder, "-o", tmp_path / "output", "--force")
        path.write_bytes(content)
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    "dataset, value", [("x", np.nan), ("y", np.inf), ("x", 1e20), ("state_energy", np.nan)]
)
def test_a_wild_activation_is_named(cli, pipeline, tmp_path, dataset, value):
    capture = shutil.copytree(pipeline.capture, tmp_path / "capture")
    splits = pipeline.corpus["split"][pipeline.rows["document"]]
    fitted, held_out = (np.flatnonzero(splits == split)[-1] for split in (0, 3))
    with h5py.File(capture / "layer_01.h5", "r+") as file:
        file[dataset][fitted] = file[dataset][held_out] = value
    for row, command in (
        (fitted, ["fit", capture, *FIT_FLAGS, "-o", tmp_path / "fit"]),
        (held_out, ["verify", "--cache", pipeline.cache, "--replay", capture]),
    ):
        assert re.search(rf"layer_01\.h5.* row {row}\b", cli.refusal(*command))


def test_a_wild_tune_row_is_named_with_its_layer(cli, pipeline, tmp_path):
    fit = shutil.copytree(pipeline.fit, tmp_path / "fit")
    arrays = {name: each.copy() for name, each in load_file(fit / "layer_01.safetensors").items()}
    arrays["other_tune_x"][42, 3] = 0x7FC0
    save_file(arrays, fit / "layer_01.safetensors")
    write_checksums(fit)
    assert re.search(r"layer.0?1\b.*row 42", cli.refusal("pack", fit, "-o", tmp_path / "cache"))


def test_a_chunk_that_the_index_has_lost_is_not_read_as_zeros(cli, pipeline, tmp_path):
    capture = shutil.copytree(pipeline.capture, tmp_path / "capture")
    content = bytearray((capture / "layer_01.h5").read_bytes())
    content[content.index(b"TREE\1") + 6] = 0  # the node's count of entries
    (capture / "layer_01.h5").write_bytes(content)
    assert "layer_01.h5: rows 0 to" in cli.refusal("fit", capture, "-o", tmp_path / "fit")


def test_fit_reports_the_ranks_and_ridges_that_it_used(cli, pipeline, tmp_path):
    seed = 2**53 - 1
    text = cli("fit", pipeline.capture, "--rank", 400, "--seed", seed, "-o", tmp_path / "f").stdout
    stored = json.loads((tmp_path / "f/fit.json").read_text())
    fitted, directions, stiffened = (
        sum(layer[key] for layer in stored["summaries"])
        for key in ["fitted", "directions", "stiffened"]
    )
    assert directions <= fitted * WIDTH and stored["seed"] == seed
    assert f"{stiffened} with a larger ridge; mean rank {directions / fitted:.1f}" in text
