"""The demo's workload is what its generator writes, and its test half is held out."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import tomllib

DATASETS = Path(__file__).resolve().parents[2] / "datasets"


def read_rows(split):
    with (DATASETS / f"support_desk/{split}.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_committed_files_are_the_generators_output(tmp_path):
    generator = DATASETS / "generate_support_desk.py"
    subprocess.run([sys.executable, generator, "--output", tmp_path], check=True)
    for name in ["train.csv", "test.csv"]:
        assert (tmp_path / name).read_bytes() == (DATASETS / "support_desk" / name).read_bytes()


def test_questions_are_distinct_and_cover_every_topic():
    train, test = read_rows("train"), read_rows("test")
    assert (len(train), len(test)) == (1500, 200)
    assert len({row["text"].lower() for row in train + test}) == 1700
    assert len({row["topic"] for row in train}) == 30
    assert {row["topic"] for row in test} == {row["topic"] for row in train}


def test_no_test_phrasing_occurs_in_train():
    phrases = tomllib.loads((DATASETS / "support_desk_phrases.toml").read_text(encoding="utf-8"))
    train = "\n".join(row["text"] for row in read_rows("train")).lower()
    for topic in phrases["topics"].values():
        for phrasing in topic["test"]:
            fixed_parts = re.split(r"\{\w+\}", phrasing.lower().rstrip(".?!"))
            assert not re.search(".+".join(map(re.escape, fixed_parts)), train), phrasing
