"""Task files and presets are read as documents are."""

import json

import pytest
from engine_support import json_lines, save_chat_model
from tiny_pipeline import BUDGET

PRESET = '{"tau": 0.02,\r\n "budget": "48KiB", "layers": [0, 2]\r\n}\r\n'


def test_a_preset_may_have_a_byte_order_mark(cli, pipeline, tmp_path):
    (tmp_path / "preset").write_bytes(f"\ufeff{PRESET}".encode("utf-16-le"))
    flags = [*pipeline.collect_flags, "--config", tmp_path / "preset", "-o", tmp_path / "cache"]
    layers = cli.json("build", *flags)["pack"]["layers"]
    found = [(each["layer"], each["budget"], each["tau"]) for each in layers]
    assert found == [(0, BUDGET, 0.02), (2, BUDGET, 0.02)]


@pytest.mark.parametrize(
    "content, cause",
    [
        (json.dumps({"context": "a\0b", "choices": ["c", "d"], "answer": 0}), "has a NUL"),
        ('{"a": ' + "[" * 2000 + "]" * 2000 + "}", "nested more than 1000 deep"),
        ('{"a": [' + "0," * 2**23 + "0]}", "more than 8388608 values"),
        ('{"a": [' + "[[[0]]]," * 2**21 + "0]}", "more than 8388608 values"),
        ('{"a": 1\n' + '{"a": [0]}\n' * 2**22, "stopped at line 2)"),
        (json.dumps({"context": "a", "choices": [" 1", " 2"], "answer": "1"}), "number, from 0"),
    ],
    ids=["NUL", "nesting", "values", "nested values", "open record", "text or place"],
)
def test_an_unusable_task_is_refused(cli, tmp_path, content, cause):
    (tmp_path / "task.jsonl").write_text(content)
    message = cli.refusal("eval", "-m", tmp_path, "--task", tmp_path / "task.jsonl")
    assert "task.jsonl" in message and "line 1" in message and cause in message


def test_a_task_from_a_spreadsheet_is_the_same_task(cli, tmp_path):
    save_chat_model(tmp_path / "model")
    clean = [
        {"context": "It is", "choices": [" a", " my", " so"], "answer": n % 3} for n in range(7)
    ]
    quoted = [each | {"answer": str(each["answer"])} for each in clean]
    marks = []
    for text in json_lines(clean), json_lines(quoted):
        (tmp_path / "task.jsonl").write_text(text)
        marks.append(cli.json("eval", "-m", tmp_path / "model", tmp_path / "task.jsonl")["mean"])
    (tmp_path / "task.jsonl").write_text(json_lines(clean), "utf-16le")
    flags = ["-m", tmp_path / "model", tmp_path / "task.jsonl", "--encoding", "utf-16le"]
    assert marks[0] == marks[1] == cli.json("eval", *flags)["mean"] and marks[0]["questions"] == 7
