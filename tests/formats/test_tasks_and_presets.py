"""Task files and presets are read as documents are."""

import json

import pytest
from tiny_pipeline import BUDGET

SLOPPY = '\ufeff// ours\r\n{"tau": 0.02,\r\n "budget": "48KiB", "layers": [0, 2,],\r\n}\r\n'


def test_a_preset_may_have_comments_and_trailing_commas(cli, pipeline, tmp_path):
    (tmp_path / "preset").write_bytes(SLOPPY.encode("utf-16-le"))
    flags = [*pipeline.collect_flags, "--config", tmp_path / "preset", "-o", tmp_path / "cache"]
    layers = cli.json("build", *flags)["pack"]["layers"]
    found = [(each["layer"], each["budget"], each["tau"]) for each in layers]
    assert found == [(0, BUDGET, 0.02), (2, BUDGET, 0.02)]


@pytest.mark.parametrize(
    "content, cause",
    [
        (json.dumps({"context": "a\0b", "choices": ["c", "d"], "answer": 0}), "has a NUL"),
        ('{"a": ' + "[" * 2000 + "]" * 2000 + "}", "not valid JSON"),
        ('{"a": [' + "0," * 2**23 + "0]}", "more than 8388608 values"),
    ],
    ids=["NUL", "nesting", "values"],
)
def test_a_task_past_a_limit_is_refused(cli, tmp_path, content, cause):
    (tmp_path / "task.jsonl").write_text(content)
    message = cli.refusal("eval", "-m", tmp_path, "--task", tmp_path / "task.jsonl")
    assert "task.jsonl" in message and "line 1" in message and cause in message
