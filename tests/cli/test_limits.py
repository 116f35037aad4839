"""--memory, --scratch and --dry-run, against what the system says that a run took."""

import functools
import json
import os
import re
import resource
import subprocess
import sys
import threading

import pytest
from engine_support import json_lines, save_chat_model
from numpy_reader import read_json, sequence_key, split_of
from tiny_families import TinyQwen35, make_picture
from tiny_models import make_llama, random_prompts, write_prompts
from tiny_pipeline import FIT_FLAGS, PACK_FLAGS, hashes, narrow_prompts

MIB = 2**20

# A child's peak includes its parent's at the fork, so a small process starts it.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""

measures_memory = pytest.mark.unsanitized(reason="the sanitizers hold memory of their own")


def peak_memory(cli, *arguments, status=0):
    command = [sys.executable, "-S", "-c", MEASURE, cli.path, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=cli.environment)
    assert done.returncode == status, done.stderr
    return int(done.stdout.split()[-1])


def bytes_below(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.stat(os.path.join(parent, name)).st_size
            except FileNotFoundError:
                continue
    return total


def peak_disk(folder, run):
    """The most that was seen in a folder during a call, and the call's result."""
    seen = [0]
    finished = threading.Event()

    def watch():
        while not finished.wait(0.003):
            seen.append(bytes_below(folder))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = run()
    finally:
        finished.set()
        watcher.join()
    return max(seen), result


def least_memory(cli, *arguments, status=0):
    """Follows the refusals' advice until there is none."""
    memory = 1
    for _ in range(7):
        done = subprocess.run(
            [cli.path, *map(str, arguments), "--memory", f"{memory}MiB"],
            capture_output=True,
            text=True,
            env=cli.environment,
        )
        if done.returncode == status:
            assert memory > 1
            return memory * MIB
        assert done.returncode == 2
        memory = int(re.search(r"needs .* of memory.*give --memory (\d+)MiB", done.stderr)[1])
    pytest.fail(done.stderr)


@pytest.fixture(scope="module")
def deep(cli, tmp_path_factory):
    """The flags of a build with eight layers, and a prefix that its documents share."""
    folder = tmp_path_factory.mktemp("deep")
    make_llama(num_hidden_layers=8, eos_token_id=list(range(2, 22))).save_pretrained(folder / "m")
    prompts = [[30, 31, 32, *ids] for ids in narrow_prompts(300, seed=2)]
    documents = write_prompts(folder / "documents.jsonl", prompts)
    flags = ["-m", folder / "m", "-f", documents, "--max-new-tokens", 6, "--regions", 6]
    return ["build", *flags, "--tau", 0.2, "--budget", "16KiB"]


def test_groups_give_the_bytes_of_the_four_stages(cli, pipeline, tmp_path):
    command = ["build", *pipeline.collect_flags, *FIT_FLAGS, *PACK_FLAGS]
    done = cli(*command, "--scratch", "1500KiB", "-o", tmp_path / "cache")
    assert "reading the documents again" in done.stderr
    assert hashes(tmp_path / "cache") == hashes(pipeline.cache)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


@pytest.mark.parametrize(
    "flags, scratch, resumes",
    [
        ([], 600, False),
        pytest.param(
            ["--temperature", 1, "--layers", "1,3-7", "--threads", 2],
            1200,
            True,
            marks=pytest.mark.slow,
        ),
        (["--max-rows", 1800], 700, True),
    ],
    ids=["no room for residuals", "some layers", "sampled rows"],
)
def test_groups_keep_within_the_disk_and_change_nothing(
    cli, deep, tmp_path, flags, scratch, resumes
):
    whole = cli.json(*deep, *flags, "-o", tmp_path / "whole")
    assert whole["verify"]["hit_rate"]["combined"] > 0
    limits = ["--scratch", f"{scratch}KiB", "--scratch-dir", tmp_path / "disk", "--json"]
    peak, done = peak_disk(
        tmp_path / "disk", lambda: cli(*deep, *flags, *limits, "-o", tmp_path / "groups")
    )
    assert scratch * 1024 / 4 < peak <= scratch * 1024
    assert hashes(tmp_path / "groups") == hashes(tmp_path / "whole")
    assert json.loads(done.stdout) == whole
    assert list((tmp_path / "disk").iterdir()) == []
    first_layers = [int(layer) for layer in re.findall(r"again.*from layer (\d+)", done.stderr)]
    assert len(first_layers) >= 2 and (first_layers[1] > 0) == resumes


def test_groups_apply_the_gates_and_refuse_foreign_routers(cli, deep, tmp_path):
    command = [*deep, "--scratch", "2MiB", "-o", tmp_path / "cache"]
    assert "--min-hit-rate" in cli.refusal(*command, "--min-hit-rate", 1, status=1)
    before = hashes(tmp_path / "cache")
    assert "other routers" in cli.refusal(*command, "--seed", 1, "--table", "second")
    assert hashes(tmp_path / "cache") == before
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_held_out_rows_may_need_groups_too(cli, tmp_path):
    """Here one customer has most documents, and is held out."""
    make_llama().save_pretrained(tmp_path / "model")
    names = [f"customer {number}" for number in range(100)]
    by_split = {split_of(sequence_key(name.encode())): name for name in names}
    customers = [by_split[0]] * 20 + [by_split[1]] * 10 + [by_split[3]] * 200
    records = [
        {"input_ids": ids, "customer": customer}
        for ids, customer in zip(narrow_prompts(230, seed=3), customers, strict=True)
    ]
    command = ["build", "-m", tmp_path / "model", "-f", "-", "--group-by", "customer", "--tau", 1]
    command += ["--max-new-tokens", 4]
    whole = cli.json(*command, "-o", tmp_path / "whole", input=json_lines(records))
    done = cli(
        *command, "--scratch", "400KiB", "--json", "-o", tmp_path / "g", input=json_lines(records)
    )
    assert "again" in done.stderr and json.loads(done.stdout) == whole
    assert whole["verify"]["hit_rate"]["combined"] > 0


def stage_commands(pipeline):
    return {
        "collect": ["collect", *pipeline.collect_flags],
        "fit": ["fit", pipeline.capture, *FIT_FLAGS],
        "pack": ["pack", pipeline.fit, *PACK_FLAGS],
        "build": ["build", *pipeline.collect_flags, *FIT_FLAGS, *PACK_FLAGS],
    }


@pytest.mark.parametrize("stage", ["collect", "fit", "pack", "build"])
def test_a_dry_run_writes_nothing_and_bounds_the_disk(cli, pipeline, tmp_path, stage):
    command = [*stage_commands(pipeline)[stage], "--dry-run", "-o", tmp_path / "new" / "output"]
    forecast = cli.json(*command, "--scratch-dir", tmp_path / "disk")
    assert re.search("Memory: at most .*Disk: at most .*estimated", cli(*command).stdout, re.DOTALL)
    assert list(tmp_path.iterdir()) == []
    assert forecast["dry_run"] is True and forecast["estimated_seconds"] > 0
    outputs = {"collect": [pipeline.capture], "fit": [pipeline.fit], "pack": [pipeline.cache]}
    actual = sum(map(bytes_below, outputs.get(stage, [pipeline.capture, pipeline.fit])))
    checkpoints = 2 * 3 * MIB if stage == "build" else 0  # two, of three layers
    assert actual <= forecast["disk_bytes"] <= 2 * actual + 2 * MIB + checkpoints


@pytest.mark.parametrize(
    "stage, flags, pattern",
    [
        ("collect", ["--scratch", "1MiB"], r"needs .* of disk.*--scratch \d+MiB.*--max-rows"),
        ("collect", ["--memory", "8MiB"], r"needs .* of memory.*--memory \d+MiB"),
        ("fit", ["--scratch", "64KiB"], r"needs .* of disk.*--scratch \d+MiB"),
        ("fit", ["--memory", "8MiB"], r"needs .* of memory.*--memory \d+MiB.*--max-rows"),
        ("fit", ["--max-rows", 40], "too little data: --max-rows 40"),
        ("pack", ["--memory", "8MiB"], r"needs .* of memory.*--memory \d+MiB"),
        ("build", ["--scratch", "64KiB"], r"one layer.*--scratch \d+MiB.*--max-rows"),
        ("build", ["--scratch", "2MiB", "--keep", "kept"], r"--scratch \d+MiB.*leave out --keep"),
        ("build", ["--budget", "1KiB"], "--budget .* cannot hold one predictor"),
        ("fit", ["--scratch-dir", __file__], "--scratch-dir .* is a file"),
        ("build", ["--scratch-dir", "output/inner"], "lies in the cache"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_it_starts(
    cli, pipeline, tmp_path, stage, flags, pattern
):
    command = [*stage_commands(pipeline)[stage], *flags, "--device", "cpu", "-o", "output"]
    for extra in ([], ["--dry-run"]):
        [line] = cli.refusal(*command, *extra, cwd=tmp_path).splitlines()
        assert re.search(pattern, line)
        assert bytes_below(tmp_path) == 0 and not (tmp_path / "output").exists()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A model whose attention state and rows outweigh the program, and its documents."""
    folder = tmp_path_factory.mktemp("wide")
    shape = {"hidden_size": 256, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 64}
    make_llama(**shape, num_key_value_heads=4).save_pretrained(folder / "model")
    documents = write_prompts(folder / "d.jsonl", random_prompts(100, shortest=150, longest=300))
    return ["-m", folder / "model", "-f", documents, "--max-new-tokens", 1]


@measures_memory
def test_every_stage_keeps_within_the_least_memory_that_it_accepts(cli, wide, tmp_path):
    capture, fit, cache = (tmp_path / name for name in ["capture", "fit", "cache"])
    fitting = ["--regions", 8, "--rank", 8]
    unlimited = peak_memory(cli, "collect", *wide, "-o", tmp_path / "unlimited")
    limits, peaks = {}, {}
    for command in (
        ["collect", *wide, "-o", capture],
        ["fit", capture, *fitting, "-o", fit],
        ["pack", fit, "--tau", 10, "-o", cache],
        ["build", *wide, *fitting, "--tau", 10, "--scratch", "24MiB", "-o", tmp_path / "built"],
    ):
        limit = limits[command[0]] = least_memory(cli, *command, "--dry-run")
        peaks[command[0]] = peak_memory(cli, *command, "--memory", f"{limit}B")
        assert limit / 3 < peaks[command[0]] <= limit, command[0]
    searched = ["build", *wide, *fitting, "-o", tmp_path / "searched"]
    limit = least_memory(cli, *searched, "--dry-run")
    assert peak_memory(cli, *searched, "--memory", f"{limit}B") <= limit
    assert cli.json("inspect", tmp_path / "searched")["tables"][0]["search"]["max_kl"] == 0.01
    assert peaks["collect"] < unlimited - 15 * MIB
    assert hashes(capture) == hashes(tmp_path / "unlimited")

    for command in (
        ["verify", "--cache", cache, "--replay", capture],
        ["run", "--cache", cache, *wide, "--limit", 2],
        ["probe", *wide],
        ["pack", fit, "--max-kl", 10, "--force", "-o", tmp_path / "searched"],
        ["sweep", fit, "--tau", 1, "--budget", "1MiB", "--force", "-o", tmp_path / "sweep"],
    ):
        # This model's MLP is smaller than a router, so the search ends with no layer enabled.
        status = int(command[0] == "pack")
        limit = least_memory(cli, *command, status=status)
        assert peak_memory(cli, *command, "--memory", f"{limit}B", status=status) <= limit

    limit = limits["fit"] - 10 * MIB
    command = ["fit", capture, *fitting, "--memory", f"{limit}B", "-o", tmp_path / "fewer"]
    rows = int(re.search(r"give --max-rows (\d+)", cli.refusal(*command))[1])
    assert peak_memory(cli, *command, "--max-rows", rows) <= limit
    outline = read_json(tmp_path / "fewer" / "fit.json", "fit")
    assert rows - 2 <= outline["fit_rows"] + outline["tune_rows"] <= rows


@measures_memory
def test_large_images_count_toward_the_memory(cli, tmp_path):
    seer = TinyQwen35(tmp_path / "model")
    make_picture(3000, 2000).save(tmp_path / "photo.jpg", progressive=True)
    question = ["--image", tmp_path / "photo.jpg", "--question", "What?", "--max-new-tokens", 2]
    command = ["collect", "-m", seer.folder, *seer.flags, *question, "-o", tmp_path / "capture"]
    memory = least_memory(cli, *command)
    assert peak_memory(cli, *command, "--force", "--memory", f"{memory}B") <= memory


@measures_memory
def test_a_tight_address_space_is_a_refusal_and_no_hang(cli, pipeline, tmp_path):
    statuses = set()
    for mebibytes in range(250, 900, 80):
        limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, [mebibytes * MIB] * 2)
        command = [cli.path, "fit", pipeline.capture, "--layers", "1", "--threads", "2", "--force"]
        options = {"env": cli.environment, "preexec_fn": limit, "timeout": 60}
        done = subprocess.run([*command, "-o", tmp_path / "fit"], capture_output=True, **options)
        statuses.add((done.returncode, b"ulimit -v" in done.stderr))
    assert {(0, False), (3, True)} <= statuses


def test_every_table_of_a_preset_counts_toward_the_memory(cli, pipeline, tmp_path):
    def memory(*tables):
        (tmp_path / "preset").write_text(json.dumps({"tables": tables}))
        flags = [*pipeline.collect_flags, "--config", tmp_path / "preset", "--no-certificate"]
        return cli.json("build", *flags, "-o", tmp_path / "cache", "--dry-run")["memory_bytes"]

    plain, searched = {"budget": "1MiB", "tau": 0.001}, {"budget": "2MiB", "max_kl": 0.01}
    assert memory(plain, searched) > 1.2 * memory(plain)


@measures_memory
@pytest.mark.parametrize("name", ["distill", "eval", "bench"])
def test_the_other_commands_keep_within_their_forecasts(cli, wide, tmp_path, name):
    model = tmp_path / "chat"
    save_chat_model(model)
    question = {"context": "It should reach you " * 90, "choices": [" in", " days"], "answer": 0}
    (tmp_path / "task.jsonl").write_text(json_lines([question] * 3))
    work = tmp_path / "work"
    work.mkdir()
    command = {
        "distill": ["distill", *wide, "--steps", 4, "--store", 8, "-o", work / "student"],
        "eval": ["eval", "-m", model, tmp_path / "task.jsonl"],
        "bench": ["bench", *wide, "--batch", 16, "--limit", 32],
    }[name]
    limit = least_memory(cli, *command, "--dry-run")
    forecast = cli.json(*command, "--dry-run")
    assert forecast["dry_run"] and forecast["estimated_seconds"] > 0 and not list(work.iterdir())
    assert "--memory" in cli.refusal(*command, "--memory", f"{limit * 3 // 4}B")
    disk, peak = peak_disk(work, lambda: peak_memory(cli, *command, "--memory", f"{limit}B"))
    assert limit / 4 < peak <= min(limit, forecast["memory_bytes"])
    assert disk <= forecast["disk_bytes"] <= 4 * disk
