"""The generator of forms repeats itself, and keeps its test images apart."""

import json
import subprocess
import sys
from pathlib import Path

from tiny_pipeline import hashes

GENERATOR = Path(__file__).resolve().parents[2] / "datasets/generate_forms.py"


def generate(folder, train):
    command = [sys.executable, GENERATOR, "-o", folder, "--train", str(train), "--test", "8"]
    subprocess.run(command, check=True)
    return hashes(folder)


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_forms(tmp_path):
    files, fewer = generate(tmp_path / "a", 30), generate(tmp_path / "b", 2)
    assert {name for name in fewer if fewer[name] != files[name]} == {"train.jsonl"}
    assert len(set(files.values())) == 30 + 8 + 3
    train, test, task = (read(tmp_path / f"a/{name}.jsonl") for name in ["train", "test", "task"])
    assert len({record["layout"] for record in train}) == 6
    assert {record["image"] for record in train + test} < files.keys()
    assert [record["image"] for record in task] == [record["image"] for record in test]
    assert all(len(set(record["choices"])) == 4 > record["answer"] for record in task)
