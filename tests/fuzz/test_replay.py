"""Each fuzz target on its seeds, on damaged copies of them, and on what fuzzing once found."""

import random
import subprocess

import pytest
from stage import CORPUS, TARGETS, set_stage


def damaged(seed, draw):
    name, content = seed.split(b"\n", 1)
    place = draw.randrange(min(len(content), 2000))
    insertion = draw.choice([b"", b"0", b"9", b'"', b"\xff"])
    return b"%s\n%s%s%s" % (name, content[:place], insertion, content[place + 1 :])


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_breaks_a_target(build, tmp_path, target):
    stage, seeds, environment = set_stage(target, tmp_path)

    def replay(paths):
        command = [build / "tests/fuzz/replay", *paths]
        verbose = environment | {"FUZZ_VERBOSE": "1"}
        done = subprocess.run(command, cwd=stage, env=verbose, capture_output=True)
        assert done.returncode == 0, (done.stdout[-300:] + done.stderr).decode(errors="replace")
        return done.stdout.decode(errors="replace").splitlines()

    sound = sorted(seeds.iterdir())
    verdicts = replay(sound)
    assert len(verdicts) == len(sound)
    assert [line for line in verdicts if not line.endswith(": accepted")] == []

    draw = random.Random(target)
    for index in range(100):
        (tmp_path / f"damaged_{index}").write_bytes(damaged(draw.choice(sound).read_bytes(), draw))
    replay([*tmp_path.glob("damaged_*"), *CORPUS.glob(f"{target}/*")])
