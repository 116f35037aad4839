"""A capture does not depend on the form in which its conversations were kept."""

import gzip

from capture_reader import Collector, file_bytes
from document_reader import PATH_WITH_DUCKDB, json_lines, parquet, zstd
from engine_support import edit_json, save_chat_model
from logged_conversations import ANSWER, CALLS, LOGS


def test_every_format_gives_the_same_capture(cli, tmp_path):
    _, tokenizer = save_chat_model(tmp_path / "model")
    edit_json(tmp_path / "model/config.json", max_position_embeddings=2048)
    collector = Collector(cli, tmp_path / "model", tmp_path)
    lines = json_lines(LOGS["openai"]).encode()
    files = {
        "a.jsonl": lines,
        "a.jsonl.gz": gzip.compress(lines),
        "a.parquet": parquet(LOGS["openai"]),
        "sharegpt.jsonl": json_lines(LOGS["sharegpt"]).encode(),
        "batch.jsonl.zst": zstd(json_lines(LOGS["joined_batch"]).encode()),
    }
    captures = []
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        flags = "-f", tmp_path / name, "--answers", "keep"
        captures.append(collector(*flags, env={"PATH": PATH_WITH_DUCKDB}))
    first, *others = captures
    assert len(first.documents) == 2
    text = tokenizer.decode(max(first.texts(), key=len))
    assert all(word in text for word in ["Monday", "properties", CALLS[0][2], ANSWER]), text
    for other in others:
        assert file_bytes(other.folder) == file_bytes(first.folder)
