"""`grow`: from a server's log to a better table in that server."""

import json
import random

import pytest
from engine_support import json_lines
from serving import SYSTEM, WORDS, serving

OTHER_WORDS = ["7", "42", "!", "ZZ", "#", "q"]


def questions(words, count, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(words, k=4)) for _ in range(count)]


def write(path, texts):
    path.write_text(json_lines({"text": text} for text in texts))
    return path


@pytest.fixture
def first(tmp_path):
    return write(tmp_path / "first.jsonl", questions(WORDS, 200))


def build(cli, talker, first, *flags):
    cache = first.with_name("cache")
    prompts = ["-m", talker.folder, "-f", first, "--system", SYSTEM, "--max-new-tokens", 12]
    cli("build", *prompts, "--budget", "200KiB", *flags, "-o", cache)
    return cache


def config_of(cache):
    [path] = (cache / "configs").iterdir()
    return json.loads(path.read_text())


def test_a_server_takes_a_table_that_has_grown_with_its_log(cli, talker, first, tmp_path):
    cache = build(
        cli,
        talker,
        first,
        "--max-kl",
        0.02,
        "--max-foreign-kl",
        1,
        "--layers",
        "0,2",
        "--draft-documents",
        3,
    )
    before, log = config_of(cache), tmp_path / "log.jsonl"
    (cache / "notes.txt").write_text("mine")
    unseen = write(tmp_path / "unseen.jsonl", questions(OTHER_WORDS, 40, seed=1))
    verify = ["verify", "--cache", cache, "-f", unseen]
    old = cli.json(*verify)["hit_rate"]["generated"]
    flags = ["--cache", cache, "--max-new-tokens", 12, "--log", log, "--api-key", "key"]
    with serving(cli, *flags) as server:
        server.client.api_key = "key"
        for question in questions(OTHER_WORDS, 240):
            server.ask(question)
        grow = ["grow", "--cache", f"{cache}/", "--server", server.url, "-f", log]
        assert "MLP_CACHE_API_KEY" in cli.refusal(*grow, "-f", first)
        keyed = {"env": {"MLP_CACHE_API_KEY": "key"}}
        assert "--forget" in cli.refusal(*grow, **keyed)
        report = cli.json(*grow, "-f", first, "--max-foreign-kl", 1, "--tau", 0.1, **keyed)
        text = server.text("42 ! q")
    assert report["replaced"] and "new requests get" in server.notes
    assert report["documents"]["kept"] == len(set(questions(WORDS, 200)))
    assert 100 < report["documents"]["added"] <= 180 and report["documents"]["recent"] <= 60
    assert report["new"]["coverage"] > report["old"]["coverage"]
    assert cli.json(*verify)["hit_rate"]["generated"] > old
    assert [text] == [
        each["text"]
        for each in cli.json("run", "--cache", cache, "--question", "42 ! q")["results"]
    ]

    assert cli.json("inspect", cache)["tables"][0]["drafts"]["least_documents"] == 3
    after, spare = config_of(cache), tmp_path / "cache.spare"
    assert config_of(spare) == before and (spare / "notes.txt").read_text() == "mine"
    for key in "prompt", "budget":
        assert after[key] == before[key]
    assert after["search"]["max_kl"] == 0.02 and [each["layer"] for each in after["manifests"]] == [
        0,
        2,
    ]


def test_a_table_stays_unless_another_is_better(cli, talker, first, tmp_path):
    cache = build(cli, talker, first, "--tau", 0.02)
    before = config_of(cache)
    grow = ["grow", "--cache", cache, "-f", first]
    assert cli.json(*grow)["documents"]["added"] == 0
    grow += ["-f", write(tmp_path / "new.jsonl", questions(OTHER_WORDS, 100))]
    assert "no better" in cli.refusal(*grow, "--tau", 1e-7, status=1)
    assert "limit on the KL" in cli.refusal(
        *grow, "--tau", 100, "--regions", 1, "--rank", 1, status=1
    )
    assert config_of(cache) == before


@pytest.mark.slow
def test_a_plan_grows_by_its_drafts(cli, talker, first, tmp_path):
    cache = build(cli, talker, first, "--fastest", "--tau", 1e-7)
    new = write(tmp_path / "new.jsonl", questions(OTHER_WORDS, 200))
    done = cli("grow", "--cache", cache, "-f", first, "-f", new)
    assert "the new table drafts" in done.stdout and "plan_sha256" in config_of(cache)
