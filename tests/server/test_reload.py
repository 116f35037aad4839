"""POST /reload, which has a running server take its cache as that is now."""

import json
import os
import random
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import serving, user, wait_until

QUESTIONS = [f"Where is my card? {number}" for number in range(16)]


def reload(server):
    status, text = server.send(path="/reload")
    assert status == 200, text
    return json.loads(text)["reloaded"]


@pytest.fixture(scope="module")
def caches(desk, tmp_path_factory):
    strict = tmp_path_factory.mktemp("reload") / "cache"
    desk.build(strict, tau=0.03)
    return desk.cache, strict


def replace(cache, other):
    shutil.rmtree(cache, ignore_errors=True)
    return shutil.copytree(other, cache)


def test_an_answer_ends_on_the_table_that_it_began_with(cli, desk, caches, tmp_path):
    cache = replace(tmp_path / "cache", caches[0])
    old, new = (desk.texts(["Hi"], "--cache", each, "--max-new-tokens", 900)[0] for each in caches)
    with serving(cli, "--cache", cache, "--max-new-tokens", 900) as server:
        assert not reload(server)
        replace(cache, caches[1])
        assert server.text("Hi") == old != new
        calls = server.metric("calls_total")
        with server.ask("Hi", stream=True, max_tokens=200_000) as stream:
            assert reload(server) and not reload(server)
            assert server.text("Hi") == new
            text = ""
            while len(text) < len(old) - 1:
                text += next(stream).choices[0].delta.content
            assert text.startswith(old[:-1]) and server.metric("requests_open") == 1
        wait_until(lambda: server.metric("requests_open") == 0)
        assert server.text("Hi") == new and server.metric("calls_total") > 3 * calls

        next(replace(cache, caches[0]).rglob("payload.bin")).write_bytes(b"")
        assert "old table stays" in server.refusal(None, 409, path="/reload")
        assert server.text("Hi") == new and server.metric("reloads_total") == 1
        assert server.send(path="/health", method="GET")[0] == 200
    assert "payload.bin" in server.notes


@pytest.mark.parametrize("seconds", [1, pytest.param(600, marks=pytest.mark.slow)])
def test_clients_lose_nothing_to_disconnects_and_two_swaps(cli, desk, caches, tmp_path, seconds):
    cache = replace(tmp_path / "cache", caches[0])
    expected = [desk.texts(QUESTIONS, "--cache", each) for each in caches]
    assert expected[0] != expected[1]
    swaps, has_ended, answered = Counter(), threading.Event(), Counter()

    def client(number):
        draw = random.Random(number)
        while not has_ended.is_set():
            body = {"messages": user("Go on"), "max_tokens": 9999, "stream": draw.random() < 0.5}
            with server.begin(body, draw.choice([0, 0, 5])):
                time.sleep(draw.random() / 100)
            first = swaps["ended"]
            text = server.text(QUESTIONS[number], draw.random() < 0.5)
            assert text in [expected[n % 2][number] for n in range(first, swaps["begun"] + 1)]
            answered[first] += 1

    flags = ["--cache", cache, "--max-new-tokens", 12, "--lookups", "always"]
    with serving(cli, *flags) as server, ThreadPoolExecutor(len(QUESTIONS)) as pool:
        clients = [pool.submit(client, number) for number in range(len(QUESTIONS))]
        sizes = []
        try:
            for stretch in range(3):
                swaps["begun"] = stretch
                replace(cache, caches[stretch % 2])
                assert reload(server) == (stretch > 0)
                swaps["ended"] = stretch
                time.sleep(seconds / 3)
                wait_until(lambda: answered[swaps["ended"]] > 16 or any(c.done() for c in clients))
                sizes.append(server.resident_bytes())
        finally:
            has_ended.set()
        for each in clients:
            each.result()
        assert server.metric("requests_total", "failed") == 0
    print(f"{answered.total()} answers; resident bytes: {sizes}")
    # The sanitizers hold freed memory back, and find leaks themselves.
    assert os.environ.get("MLP_CACHE_SANITIZE") or sizes[-1] < sizes[0] + (16 << 20)
