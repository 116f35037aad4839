"""Documents within gzip, zstd and Parquet."""

import gzip
import io
import random
import tarfile

import pytest
from document_reader import json_lines, parquet, zstd
from logged_conversations import LOGS, openai

# Several blocks, whether compressed or not.
TEXTS = [{"text": random.Random(seed).randbytes(500).hex() + " é"} for seed in range(200)]
LINES = json_lines(TEXTS, ensure_ascii=False).encode()
each_compression = pytest.mark.parametrize(
    ("suffix", "compress"), [("gz", gzip.compress), ("zst", zstd)], ids=["gzip", "zstd"]
)


@each_compression
def test_compressed_files(reader, suffix, compress):
    parts = compress(LINES[:1001]) + compress(b"") + compress(LINES[1001:])
    for name in f"a.jsonl.{suffix}", "a.jsonl", "-":
        assert reader.documents(name, compress(LINES)) == TEXTS
        assert reader.documents(name, parts) == TEXTS
    assert reader.documents(f"a.txt.{suffix}", compress(b"")) == []
    assert reader.documents("-", compress(b"a" * (1 << 17))) == [{"text": "a" * (1 << 17)}]


@each_compression
def test_the_inner_extension_and_encoding_count(reader, suffix, compress):
    content = compress("text\r\ncafé\r\n".encode("utf-16"))
    assert reader.documents(f"a.csv.{suffix}", content) == [{"text": "café"}]
    assert reader.documents(f"a.TXT.{suffix.upper()}", content) == [
        {"text": "text"},
        {"text": "café"},
    ]


def test_padding_and_skippable_frames(reader):
    assert reader.documents("-", gzip.compress(LINES) + bytes(512)) == TEXTS
    assert reader.documents("-", b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd(LINES)) == TEXTS


@each_compression
def test_damage_is_refused_and_loses_nothing(reader, suffix, compress):
    whole = compress(LINES)
    for size in 5, len(whole) // 2, len(whole) - 1:
        assert "cut short" in reader.refusal("a", whole[:size])
        assert "cut short" in reader.refusal("a", whole + whole[:size])
    assert "a: its" in reader.refusal("a", whole + LINES)
    assert "unpack it first" in reader.refusal("a", compress(whole))


def test_gzips_checksum_is_checked(reader):
    stored = gzip.compress(b"one\n", compresslevel=0)
    assert "damaged" in reader.refusal("a.txt.gz", stored.replace(b"one", b"two"))


def test_a_tar_archive_is_named(reader):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.jsonl"))
    assert "tar archive" in reader.refusal("a.tar.gz", stream.getvalue())


def test_parquet_keeps_its_rows_in_order(reader):
    texts = [*TEXTS, {"text": 'a\0b\r\n"😀\\'}]
    content = parquet([*texts, {"text": None}], row_group_size=7, compression="zstd")
    expected = [each | {"line": line} for line, each in enumerate(texts, 1)]
    expected.append({"unusable": "missing field", "line": len(texts) + 1})
    assert reader.documents("-", content, "--lines", "--encoding", "utf-16le") == expected


def test_parquets_structs_lose_their_padding(reader):
    records = openai(arguments_as=dict)
    assert reader.documents("a.parquet.gz", gzip.compress(parquet(records))) == records
    assert reader.documents("a.parquet", parquet(LOGS["gateway"])) == records


def test_a_parquet_files_name_is_only_a_name(reader, tmp_path):
    (tmp_path / "it's; a1 $b.txt").write_bytes(parquet([{"text": "another"}]))
    (tmp_path / ".duckdbrc").write_text("SELECT error('mine');")
    assert reader.documents("it's; a[1] $*.txt", parquet([{"input_ids": [7]}])) == [
        {"input_ids": [7]}
    ]
    assert not (tmp_path / ".duckdb").exists()


def test_an_image_within_parquet_is_counted(reader):
    record = {"text": "What?", "image": {"bytes": b"\x89PNG", "path": "a.png"}}
    [document] = reader.documents("a.parquet", parquet([record]))
    assert "an image within a Parquet file" in document["unusable"]


def test_parquet_refusals(reader, tmp_path):
    content = parquet(TEXTS)
    assert "a.parquet: duckdb cannot read" in reader.refusal("a.parquet", content[:-9])
    reader.environment["PATH"] = str(tmp_path)
    assert "pip install duckdb-cli" in reader.refusal("a.parquet", content)
    (tmp_path / "duckdb").write_text('#!/bin/sh\necho \'{"text": "a"}\'; exit 9')
    (tmp_path / "duckdb").chmod(0o755)
    result = reader.run("a.parquet", content)
    assert (result.returncode, result.stdout) == (3, b"")
    assert b"duckdb ended with status 9" in result.stderr
