"""Documents from a dataset on the hub, against a mock."""

import gzip
import json
from dataclasses import replace

import pytest
from document_reader import parquet
from huggingface_hub import scan_cache_dir, try_to_load_from_cache
from mock_hub import MockHub, answer, cut_after

NAME = "datasets/acme/logs"
ADDRESS = f"hf://{NAME}"
FILES = {
    "README.md": b"Logs",
    "data/train-1.txt.gz": gzip.compress(b"two\n"),
    "data/train-0.txt": b"one\n",
    "data/train-old/a.txt": b"old\n",
    "data/test.parquet": parquet([{"text": "held out"}]),
    "top.txt": b"top\n",
    "broken.jsonl": b"{]\n",
}


@pytest.fixture
def hub(reader, tmp_path):
    server = MockHub()
    server.commit = server.publish(NAME, FILES)
    reader.environment |= {
        "HF_ENDPOINT": server.url,
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "0",
        "HF_TOKEN": "mine",
    }
    yield server
    server.close()


def texts(reader, rest):
    return [document["text"] for document in reader.documents(ADDRESS + rest, None)]


def test_a_file_joins_the_shared_cache(reader, hub, tmp_path):
    name = "data/test.parquet"
    assert texts(reader, f"/{name}") == texts(reader, f"/{name}") == ["held out"]
    assert hub.downloads(name) == [None]
    path = try_to_load_from_cache("acme/logs", name, tmp_path / "cache", repo_type="dataset")
    assert path.endswith(f"{hub.commit}/{name}")


def test_patterns(reader, hub, tmp_path):
    assert texts(reader, "/data/train-*") == ["one", "two"]
    assert {request.file for request in hub.requests} == {
        "",
        "data/train-0.txt",
        "data/train-1.txt.gz",
    }
    assert texts(reader, "/**/*.txt") == ["one", "old", "top"]
    assert scan_cache_dir(tmp_path / "cache").warnings == []


def test_revisions(reader, hub):
    assert texts(reader, "/top.txt") == ["top"]
    hub.publish(NAME, {"top.txt": b"new\n"})
    hub.publish(NAME, {"top.txt": b"converted\n"}, "refs/convert/parquet")
    assert texts(reader, "/top.txt") == ["new"]
    assert texts(reader, "@refs/convert/parquet/*.txt") == ["converted"]
    hub.requests.clear()
    assert texts(reader, f"@{hub.commit}/top.txt") == ["top"]
    assert hub.requests == []


def test_only_a_whole_copy_serves_without_the_hub(reader, hub):
    texts(reader, "/data/train-*")
    hub.faults["GET", ""] = [answer(503)]
    result = reader.run(f"{ADDRESS}/data/train-*", None)
    assert result.stdout.count(b"text") == 2 and b"using the cached commit" in result.stderr
    hub.requests.clear()
    reader.environment["HF_HUB_OFFLINE"] = "1"
    assert texts(reader, "/data/train-*") == ["one", "two"]
    assert "no whole copy" in reader.refusal(f"{ADDRESS}/data/*", None)
    assert hub.requests == []


def test_a_listing_that_breaks_is_asked_for_again(reader, hub):
    hub.faults["GET", ""] = [cut_after(9)]
    assert texts(reader, "/*.txt") == ["top"]


def test_a_listing_cannot_lead_out_of_the_cache(reader, hub):
    listing = {"sha": hub.commit, "siblings": [{"rfilename": "a/../../b.txt"}]}
    hub.faults["GET", ""] = [lambda reply: replace(reply, body=json.dumps(listing).encode())]
    assert "cannot be a file's name" in reader.refusal(f"{ADDRESS}/**.txt", None)


def test_a_gate_and_a_mirror(reader, hub):
    hub.gate = "theirs"
    assert f"accept its terms at {hub.url}/{NAME}" in reader.refusal(f"{ADDRESS}/*.txt", None)
    hub.gate, hub.is_mirror = "mine", True
    assert texts(reader, "/top.txt") == ["top"]


def test_refusals(reader, hub):
    for address, phrase in [
        (ADDRESS, "(files: broken.jsonl, data/test.parquet, "),
        (f"{ADDRESS}/*.csv", "matches no file"),
        (f"{ADDRESS}/data", "for a folder, add /*"),
        (f"{ADDRESS}/broken.jsonl", "line 1: the record is not valid JSON"),
        (f"{ADDRESS}@v9/top.txt", 'has no revision "v9"'),
        (f"{ADDRESS}x/top.txt", "shows no such dataset"),
        (f"{ADDRESS}/../top.txt", "write it like"),
        ("hf://acme/logs/top.txt", "write it like"),
        ("hf://datasets/acme", "write it like"),
    ]:
        message = reader.refusal(address, None)
        assert message.startswith(f"error: {address}: ") and phrase in message
