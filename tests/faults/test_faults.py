"""Whatever stops a stage, the old output or the new is whole, and --resume gives the new."""

import random
import signal

import pytest
from scenes import EXHAUSTIVE, contents, sample, slow

JOBS = [
    "collect",
    "fit",
    "refit",
    "pack",
    "repack",
    "search",
    "build",
    "groups",
    "kept groups",
    "tables in groups",
    "distill",
]


def fail_once(scene, kind, number, action):
    fault = f"{kind} {number} {action}"
    scene.reset()
    done = scene.run(fault)
    scene.assert_whole(fault)
    if action == "kill":
        assert done.returncode in (0, -signal.SIGKILL), f"{fault}: {done.stderr}"
    elif done.returncode == 0:
        assert contents(scene.output) == scene.after, fault
    else:
        assert done.returncode == 3, f"{fault}: {done.stderr}"
        cause = "memory" if kind == "allocation" else "No space left"
        assert cause in done.stderr.splitlines()[-1], f"{fault}: {done.stderr}"
    scene.assert_resumes(fault)


def fail_each(scene, kind, action, numbers):
    """A whole series can take an hour, so it goes on past a finding."""
    assert numbers
    findings = []
    for number in numbers:
        try:
            fail_once(scene, kind, number, action)
        except AssertionError as finding:
            print(finding, flush=True)
            findings.append(number)
    assert findings == []


@pytest.mark.slow
@pytest.mark.parametrize("action", ["fail", "kill"])
@pytest.mark.parametrize("job", JOBS)
def test_each_file_operation_in_turn(scene_of, job, action):
    scene = scene_of(job)
    fail_each(scene, "file", action, sample(range(1, scene.count("file") + 1), 2, job + action))


@pytest.mark.slow
@pytest.mark.parametrize("job", ["collect", "pack", "groups"])
def test_a_disk_that_stays_full(scene_of, job):
    scene = scene_of(job)
    fail_each(scene, "write", "full", sample(range(1, scene.count("write") + 1, 3), 2, job))


@pytest.mark.parametrize("job", ["fit", "distill", *slow("collect", "pack", "search", "groups")])
def test_each_allocation_in_turn(scene_of, job):
    scene = scene_of(job)
    fail_each(scene, "allocation", "fail", sample(range(1, scene.count("allocation") + 1), 4, job))


@pytest.mark.slow
@pytest.mark.parametrize("action", ["fail", "full", "kill"])
def test_a_file_system_that_cannot_exchange_two_names(scene_of, action):
    scene = scene_of("pack", FAULT_NFS="1")
    last = scene.count("rename")
    fail_each(scene, "rename", action, [last - 1, last])


@pytest.mark.slow
def test_a_file_that_cannot_be_linked_does_not_replace_its_successor(scene_of):
    scene = scene_of("refit")
    last = scene.count("create")
    fail_each(scene, "create", "fail", [last - 1, last])


@pytest.mark.slow
def test_a_file_system_that_cannot_lock(scene_of):
    assert scene_of("build", FAULT_NFS="1").after == scene_of("build").after


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_kills_at_random_moments(scene_of, job):
    """Resumed runs are killed too."""
    scene = scene_of(job)
    draw = random.Random(job)
    kills = 0
    while kills < (20 if EXHAUSTIVE else 1):
        scene.reset()
        for flags in [], ["--resume"]:
            delay = draw.uniform(0.05, 1) * scene.seconds
            kills += scene.run("file 0 fail", *flags, kill_after=delay).returncode < 0
            scene.assert_whole(delay)
        scene.assert_resumes(delay)
