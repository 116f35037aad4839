"""Jobs to interrupt, each with what stood before it and what an unbroken run leaves."""

import os
import random
import re
import shutil
import subprocess
import time

import pytest
from tiny_models import make_llama, random_prompts, write_prompts
from tiny_pipeline import hashes

EXHAUSTIVE = bool(os.environ.get("MLP_CACHE_ALL_FAULTS"))
FIT = ["--regions", 6, "--rank", 4]
PACK = ["--tau", 1, "--budget", "32KiB"]
# A certificate that was not asked for would give way to a failed allocation.
CERTIFIED = ["--alpha", 1]


def sample(cases, count, seed):
    """Every case for `make faults`, and otherwise a few."""
    cases = list(cases)
    return cases if EXHAUSTIVE else random.Random(seed).sample(cases, min(count, len(cases)))


def slow(*jobs):
    return [pytest.param(job, marks=pytest.mark.slow) for job in jobs]


class Stock:
    """The stages' inputs. The model is wide, so that few rows fill several chunks."""

    def __init__(self, cli, folder):
        self.model, self.capture, self.fit, self.cache = (
            folder / name for name in ["model", "capture", "fit", "cache"]
        )
        make_llama(hidden_size=384, intermediate_size=128).save_pretrained(self.model)
        prompts = random_prompts(380, 0, shortest=5, longest=10, vocabulary=9)
        self.documents = write_prompts(folder / "documents.jsonl", prompts)
        self.workload = ["-m", self.model, "-f", self.documents, "--max-new-tokens", 6]
        self.workload += ["--batch", 6]
        self.known = {}  # what scenes have found out, since each takes a run or more
        self.preset = folder / "preset.json"
        self.preset.write_text('{"tables": [{"budget": "32KiB"}, {"budget": "40KiB"}]}')
        cli("collect", *self.workload, "-o", self.capture)
        cli("fit", self.capture, *FIT, "-o", self.fit)
        cli("pack", self.fit, *PACK, "--table", "old", "-o", self.cache)

    def job(self, name):
        """Its arguments, and the folder that stands at its output."""
        build = ["build", *self.workload, *FIT, *PACK, *CERTIFIED]
        tables = ["build", *self.workload, *FIT, *CERTIFIED, "--config", self.preset]
        pack = ["pack", self.fit, *PACK, *CERTIFIED]
        convert = ["--steps", 3, "--checkpoint-steps", 1, "--length", 16, "--layers", 1]
        convert += ["--context", 32, "--window", 3, "--store", 2, "--retrieval-heads", 0.5]
        convert += ["--engram-slots", 64, "--engram-values", 4, "--limit", 20, "--no-trials"]
        return {
            "collect": (["collect", *self.workload], None),
            "fit": (["fit", self.capture, *FIT], None),
            "refit": (["fit", self.capture, *FIT, "--seed", 1, "--force"], self.fit),
            "pack": (pack, self.cache),
            "repack": ([*pack, "--table", "old", "--no-drafts", "--force"], self.cache),
            "search": ([*pack, "--max-kl", 10], None),
            "build": (build, None),
            "groups": ([*build, "--scratch", "17MiB"], self.cache),
            "kept groups": ([*build, "--scratch", "19MiB", "--total-budget", "96KiB"], None),
            "tables in groups": ([*tables, "--tau", 1, "--scratch", "10MiB"], None),
            "distill": (["distill", *self.workload[:-2], *convert], None),
        }[name]


def contents(folder):
    """A conversion's report has times in it."""
    return {name: hash for name, hash in hashes(folder).items() if not name.startswith("report.")}


def calls_in(done):
    return int(re.search(r"calls: (\d+)", done.stderr)[1])


class Scene:
    def __init__(self, cli, build, stock, name, folder, **environment):
        self.cli = cli
        self.name = name
        self.folder = folder
        self.output = folder / "output"
        arguments, self.earlier = stock.job(name)
        self.arguments = [*arguments, "-o", self.output]
        self.environment = cli.environment | environment
        self.environment |= {"LD_PRELOAD": str(build / "tests/libfault-injector.so")}
        self.environment |= {"ASAN_OPTIONS": "verify_asan_link_order=0"}
        self.known = stock.known.setdefault((name, *environment), {})
        self.before = contents(self.earlier) if self.earlier else {}
        if not self.known:
            self.run_unbroken()
        self.after, self.seconds, self.report = self.known["unbroken"]

    def run_unbroken(self):
        self.reset()
        began = time.monotonic()
        done = self.run("file 0 fail")
        seconds = time.monotonic() - began
        assert done.returncode == 0, done.stderr
        assert ("in groups" in done.stderr) == ("groups" in self.name)
        assert ("no room for checkpoints" in done.stderr) == (self.name == "tables in groups")
        assert contents(self.output) != self.before
        self.known |= {"unbroken": (contents(self.output), seconds, done.stdout)}
        self.known |= {"file": calls_in(done)}

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        if self.earlier:
            shutil.copytree(self.earlier, self.output)

    def start(self, fault, *flags):
        return subprocess.Popen(
            [self.cli.path, *map(str, [*self.arguments, *flags])],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=self.environment | {"FAULT": fault},
        )

    def run(self, fault, *flags, kill_after=None):
        process = self.start(fault, *flags)
        try:
            stdout, stderr = process.communicate(timeout=kill_after or 300)
        except subprocess.TimeoutExpired:
            process.kill()
            stdout, stderr = process.communicate()
            assert kill_after, f"{fault}: it hangs"
        assert "Sanitizer" not in stderr and "runtime error" not in stderr, f"{fault}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def count(self, kind):
        if kind not in self.known:
            self.reset()
            self.known[kind] = calls_in(self.run(f"{kind} 0 fail"))
        return self.known[kind]

    def stop_after(self, unit, first_rename=1):
        """Kills a run soon after a file first matches this path."""
        for number in range(self.known.get(unit, first_rename), 100):
            self.reset()
            self.run(f"rename {number} kill")
            if list(self.folder.glob(f"**/{unit}")):
                self.known[unit] = number
                return
        raise AssertionError(f"no run recorded {unit}")

    def assert_whole(self, why):
        found = contents(self.output)
        if not found and "FAULT_NFS" in self.environment:
            found = contents(self.folder / "output.mlpc-partial/old")
        if self.name == "tables in groups" and found not in (self.before, self.after):
            assert self.cli.json("verify", "--cache", self.output)["ok"], why
        else:
            assert found in (self.before, self.after), why

    def assert_resumes(self, why):
        done = self.run("file 0 fail", "--resume")
        assert done.returncode == 0, f"{why}: {done.stderr}"
        assert contents(self.output) == self.after, why
        assert os.listdir(self.folder) == ["output"], why
        return done
