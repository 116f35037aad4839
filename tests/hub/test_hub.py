"""Finding and downloading models, against a mock hub. huggingface_hub judges the cache's layout."""

import fcntl
import json
import os
import random
import resource
import shutil
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import (
    _CACHED_NO_EXIST,
    constants,
    hf_hub_download,
    hf_hub_url,
    scan_cache_dir,
    snapshot_download,
    try_to_load_from_cache,
)
from mock_hub import MockHub, answer, cut_after, etag_of, flip_a_byte, stay_silent

OK, USAGE, INPUT, CORRUPT, IO, NETWORK = 0, 1, 2, 3, 7, 9
NAME = "acme/tiny"
TOKEN = "hf_secret_for_tests"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
SMALL_FILES = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b'{"eos_token_id": 2}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"",
}
MODEL = {**SMALL_FILES, WEIGHTS: random.Random(1).randbytes(1_200_000)}


def index_of(*shards):
    return json.dumps({"weight_map": {f"t{i}": name for i, name in enumerate(shards)}}).encode()


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def assert_fails(result, status, *phrases):
    assert result.status == status, result.error
    for phrase in phrases:
        assert phrase in result.error


def assert_holds(result, files):
    assert (result.status, result.error) == (OK, "")
    assert files_in(result.folder) == files


@pytest.fixture
def hub():
    server = MockHub()
    server.commit = server.publish(NAME, MODEL)
    yield server
    server.close()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def blob(cache):
    return cache / "models--acme--tiny/blobs" / etag_of(WEIGHTS, MODEL[WEIGHTS])


@pytest.fixture
def locate(build, hub, tmp_path):
    """Runs the driver in a home of its own. No variable of the real environment reaches it."""

    def run(*arguments, prepare=None, **variables):
        process = subprocess.run(
            [build / "tests/tools/locate_model", *(arguments or [NAME])],
            env={"HOME": str(tmp_path), "HF_ENDPOINT": hub.url, **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=30,
            preexec_fn=prepare,
        )
        assert process.stderr == ""
        assert TOKEN not in process.stdout
        return SimpleNamespace(status=process.returncode, **json.loads(process.stdout))

    return run


@pytest.fixture(autouse=True)
def keep_huggingface_hub_on_the_mock(hub, monkeypatch):
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    assert hf_hub_url(NAME, WEIGHTS).startswith(hub.url)


def fill_with_huggingface_hub(hub, cache):
    for name in MODEL:
        hf_hub_download(NAME, name, cache_dir=cache, token=False)
    hub.requests.clear()


def read_with_huggingface_hub(cache, revision=None):
    return snapshot_download(NAME, revision=revision, cache_dir=cache, local_files_only=True)


class TestCache:
    @pytest.mark.parametrize("is_mirror", [False, True])
    def test_huggingface_hub_reads_our_cache(self, locate, hub, cache, is_mirror):
        hub.is_mirror = is_mirror
        result = locate()
        assert_holds(result, MODEL)
        assert (result.name, result.commit, result.notes) == (NAME, hub.commit, [])
        assert read_with_huggingface_hub(cache) == result.folder
        absent = try_to_load_from_cache(NAME, "chat_template.jinja", cache)
        assert absent is (None if is_mirror else _CACHED_NO_EXIST)
        scan = scan_cache_dir(cache)
        assert scan.warnings == []
        assert scan.size_on_disk == sum(map(len, MODEL.values()))

    def test_links_and_refs_equal_those_of_huggingface_hub(self, locate, hub, cache, tmp_path):
        def layout(root):
            folder = root / "models--acme--tiny"
            links = {path.name: os.readlink(path) for path in folder.glob("snapshots/*/*")}
            return links, files_in(folder / "refs"), files_in(folder / "blobs")

        locate()
        fill_with_huggingface_hub(hub, tmp_path / "theirs")
        assert layout(cache) == layout(tmp_path / "theirs")

    def test_we_read_the_cache_of_huggingface_hub(self, locate, hub, cache):
        fill_with_huggingface_hub(hub, cache)
        assert_holds(locate(HF_HUB_OFFLINE="1"), MODEL)
        assert_holds(locate(NAME, hub.commit, HF_HUB_OFFLINE="true"), MODEL)
        assert hub.requests == []
        assert_holds(locate(), MODEL)
        assert {request.method for request in hub.requests} == {"HEAD"}

    def test_a_cached_commit_needs_no_request_and_a_branch_one(self, locate, hub):
        locate()
        hub.requests.clear()
        assert_holds(locate(NAME, hub.commit), MODEL)
        assert hub.requests == []
        assert_holds(locate(), MODEL)
        assert {(request.method, request.file) for request in hub.requests} == {
            ("HEAD", "config.json")
        }

    def test_a_moved_branch_downloads_only_what_changed(self, locate, hub):
        locate()
        newer = {**MODEL, "chat_template.jinja": b"{{ messages }}"}
        commit = hub.publish(NAME, newer)
        assert_holds(locate(), newer)
        assert locate(HF_HUB_OFFLINE="1").commit == commit
        assert hub.downloads(WEIGHTS) == [None]

    def test_a_failed_update_leaves_the_older_commit_in_use(self, locate, hub):
        locate()
        hub.publish(NAME, {**SMALL_FILES, WEIGHTS: b"newer"})
        hub.faults["GET", WEIGHTS] = [answer(403)]
        result = locate()
        assert_holds(result, MODEL)
        assert f"using the cached commit {hub.commit[:7]}" in result.notes[0]
        assert_holds(locate(HF_HUB_OFFLINE="1"), MODEL)

    def test_an_unreachable_hub_falls_back_without_retries(self, locate, hub):
        locate()
        hub.close()
        result = locate()
        assert_holds(result, MODEL)
        assert len(result.notes) == 1 and "using the cached commit" in result.notes[0]

    def test_a_silent_hub_falls_back_quickly(self, locate, hub):
        locate()
        hub.faults["HEAD", "config.json"] = [stay_silent]
        result = locate(HF_HUB_ETAG_TIMEOUT="1500000000")
        assert_holds(result, MODEL)
        assert "no answer in time" in result.notes[0]

    def test_a_deleted_blob_is_fetched_again(self, locate, blob):
        locate()
        blob.unlink()
        assert_fails(locate(HF_HUB_OFFLINE="1"), INPUT, "no whole copy", "HF_HUB_OFFLINE")
        assert_holds(locate(), MODEL)

    def test_a_ref_that_leaves_the_cache_is_not_followed(self, locate, cache, tmp_path):
        write_files(tmp_path / "elsewhere", MODEL)
        write_files(cache, {"models--acme--tiny/refs/main": b"../../../../../elsewhere"})
        (cache / "models--acme--tiny/snapshots").mkdir()
        assert_fails(locate(HF_HUB_OFFLINE="1"), INPUT, "no whole copy")
        assert_holds(locate(), MODEL)

    def test_a_revision_may_hold_slashes(self, locate, hub, cache):
        hub.publish(NAME, {**SMALL_FILES, WEIGHTS: b"proposed"}, "refs/pr/1")
        assert locate(NAME, "refs/pr/1").folder == read_with_huggingface_hub(cache, "refs/pr/1")

    def test_shards_follow_the_index(self, locate, hub):
        shards = {"a #1.safetensors": b"first", "deep/b.safetensors": b"second"}
        files = {**SMALL_FILES, **shards, INDEX: index_of(*shards, *shards)}
        hub.publish(NAME, {**files, "unused.safetensors": b"stale"})
        assert_holds(locate(), files)
        assert [hub.downloads(name) for name in shards] == [[None], [None]]

    @pytest.mark.parametrize(
        ("variables", "folder"),
        [
            ({"XDG_CACHE_HOME": "~/x", "HF_HOME": ""}, "x/huggingface/hub"),
            ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/h"}, "h/hub"),
            ({"HF_HOME": "~/h", "HF_HUB_CACHE": "~/c"}, "c"),
            ({"HF_HOME": "$HOME/${TEAM}s/$UNSET${", "TEAM": "t"}, "ts/$UNSET${/hub"),
        ],
    )
    def test_the_environment_places_the_cache(self, locate, hub, tmp_path, variables, folder):
        result = locate(**variables, HF_ENDPOINT=hub.url + "/")
        assert Path(result.folder).parents[2] == tmp_path / folder

    def test_a_mirrors_passing_404_is_not_remembered(self, locate, hub):
        hub.faults["HEAD", "tokenizer.json"].append(answer(404))
        hub.is_mirror = True
        assert "tokenizer.json" not in files_in(locate().folder)
        assert_holds(locate(), MODEL)

    def test_a_process_that_no_lock_stops_has_a_file_of_its_own(self, locate, hub, cache, blob):
        """As on another machine, where locks reach no further than the one that takes them."""
        seen = {}

        def partials():
            return sorted(path.stat().st_size for path in blob.parent.glob("*.incomplete"))

        def look(reply):
            seen["partials"] = partials()
            return reply

        def overtake(reply):
            shutil.rmtree(cache / ".locks")
            seen["second"] = locate()
            return reply

        hub.faults["GET", WEIGHTS] = [cut_after(5000), overtake, cut_after(1000), look]
        assert_holds(locate(), MODEL)
        assert_holds(seen["second"], MODEL)
        assert (seen["partials"], partials()) == ([5000, 6000], [])
        assert hub.downloads(WEIGHTS) == [None, "bytes=5000-", "bytes=5000-", "bytes=6000-"]

    @pytest.mark.parametrize("age, copies", [(0, 2), (3600, 1)])
    def test_another_machines_bytes_are_not_fetched_again(self, locate, hub, blob, age, copies):
        write_files(blob.parent, {f"{blob.name}.0123abcd-7.incomplete": MODEL[WEIGHTS][:5000]})
        os.utime(next(blob.parent.iterdir()), (0, time.time() - age))
        hub.faults["GET", WEIGHTS] = [answer(403)]
        assert_fails(locate(), NETWORK, "HTTP 403")
        assert len(list(blob.parent.glob("*.incomplete"))) == copies
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS) == ["bytes=5000-"] * 2
        assert not list(blob.parent.glob("*.incomplete"))

    def test_a_second_process_waits_for_the_lock(self, locate, hub, cache, blob):
        lock_path = cache / ".locks/models--acme--tiny" / f"{blob.name}.lock"
        lock_path.parent.mkdir(parents=True)
        with ThreadPoolExecutor() as pool, lock_path.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            waiter = pool.submit(locate)
            while not waiter.done() and all(request.file != WEIGHTS for request in hub.requests):
                time.sleep(0.01)
            time.sleep(0.2)
            assert not waiter.done()
            blob.write_bytes(MODEL[WEIGHTS])
        assert_holds(waiter.result(), MODEL)
        assert hub.downloads(WEIGHTS) == []


class TestTransfers:
    def test_progress_rises_to_the_size(self, locate):
        updates = locate().updates
        size = len(MODEL[WEIGHTS])
        assert {(u["task"], u["unit"], u["total"]) for u in updates} == {
            (f"downloading {WEIGHTS}", "bytes", size)
        }
        done = [update["done"] for update in updates]
        assert done == sorted(set(done)) and done[-1] == size

    def test_a_link_that_keeps_breaking_still_delivers(self, locate, hub):
        hub.faults["GET", WEIGHTS] = [cut_after(1000)] * 6
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS) == [None] + [f"bytes={n}000-" for n in range(1, 7)]

    def test_a_later_run_resumes(self, locate, hub):
        hub.faults["GET", WEIGHTS] = [cut_after(5000), answer(403)]
        assert_fails(locate(), NETWORK, NAME, WEIGHTS, "HTTP 403")
        assert_fails(locate(NAME, hub.commit, HF_HUB_OFFLINE="1"), INPUT, "no whole copy")
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS)[-1] == "bytes=5000-"

    def test_a_server_may_ignore_the_range(self, locate, hub):
        hub.honours_range = False
        hub.faults["GET", WEIGHTS] = [cut_after(5000)]
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS) == [None, "bytes=5000-"]

    @pytest.mark.parametrize(
        "fault",
        [
            answer(416),
            lambda reply: replace(reply, headers={"Content-Range": "bytes 7-8/9"}),
        ],
    )
    def test_a_failed_range_starts_over(self, locate, hub, fault):
        hub.faults["GET", WEIGHTS] = [cut_after(5000), fault]
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS) == [None, "bytes=5000-", None]

    @pytest.mark.parametrize(
        ("partial", "ranges"),
        [(MODEL[WEIGHTS], []), (MODEL[WEIGHTS] + b"x", [None]), (b"bad", ["bytes=3-", None])],
        ids=["whole", "too long", "damaged"],
    )
    def test_a_partial_file_is_not_trusted(self, locate, hub, blob, partial, ranges):
        write_files(blob.parent, {f"{blob.name}.incomplete": partial})
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS) == ranges

    def test_a_stalled_download_is_resumed(self, locate, hub):
        hub.faults["GET", WEIGHTS] = [lambda reply: replace(reply, cut_after=5000, stall=True)]
        assert_holds(locate(HF_HUB_DOWNLOAD_TIMEOUT="1"), MODEL)
        assert hub.downloads(WEIGHTS) == [None, "bytes=5000-"]

    def test_more_bytes_than_announced_are_not_kept(self, locate, hub):
        hub.faults["GET", WEIGHTS] = [lambda reply: replace(reply, body=reply.body * 2)]
        assert_holds(locate(), MODEL)

    def test_a_busy_hub_sets_the_pause(self, locate, hub):
        hub.faults["HEAD", "config.json"] = [answer(429, Retry_After=1)]
        result = locate()
        assert_holds(result, MODEL)
        assert result.notes[0].endswith("trying again in 1 s")

    def test_retries_back_off_and_end(self, locate, hub):
        hub.faults["GET", WEIGHTS] = [answer(503)] * 9
        result = locate()
        assert_fails(result, NETWORK, WEIGHTS, "HTTP 503")
        assert [note.split()[-2] for note in result.notes] == ["0.25", "0.5", "1", "2"]

    @pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
    def test_a_wrong_hash_is_refused(self, locate, hub, blob, name):
        hub.faults["GET", name] = [flip_a_byte] * 2
        assert_fails(locate(), NETWORK, name, "hash")
        assert not (blob.parent / etag_of(name, MODEL[name])).exists()
        assert_holds(locate(), MODEL)

    def test_a_full_disk_is_reported_at_once(self, locate, hub):
        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

        assert_fails(locate(prepare=limit_file_size), IO, ".incomplete", "free some space")
        assert_holds(locate(), MODEL)
        assert hub.downloads(WEIGHTS) == [None, "bytes=5000-"]

    @pytest.mark.parametrize(
        ("place", "phrase"), [("config.json", "without end"), ("file:///absent", "not HTTPS")]
    )
    def test_bad_redirects_are_refused(self, locate, hub, place, phrase):
        hub.faults["GET", "config.json"] = [answer(302, Location=place)] * 20
        assert_fails(locate(), NETWORK, phrase)


class TestAccess:
    def test_the_token_reaches_the_hub_and_not_the_storage(self, locate, hub):
        hub.gate = TOKEN
        assert_holds(locate(HF_TOKEN=TOKEN), MODEL)
        assert {(request.server, request.authorization) for request in hub.requests} == {
            ("hub", f"Bearer {TOKEN}"),
            ("storage", None),
        }

    def test_the_token_file_yields_to_the_variable(self, locate, hub, cache):
        hub.gate = TOKEN
        assert_fails(locate(), INPUT, "gated", "set HF_TOKEN")
        assert_fails(locate(HUGGING_FACE_HUB_TOKEN="x"), INPUT, "check that your access token")
        write_files(cache.parent, {"token": f"{TOKEN}\n".encode()})
        assert_fails(locate(HF_TOKEN=TOKEN + "x"), INPUT, "gated", "check that your access token")
        assert_holds(locate(), MODEL)

    def test_an_expired_token_does_not_hide_a_public_model(self, locate, hub):
        hub.expired = TOKEN
        assert_fails(locate("acme/absent", HF_TOKEN=TOKEN), INPUT, "check that your access token")
        hub.requests.clear()
        result = locate(HF_TOKEN=TOKEN)
        assert_holds(result, MODEL)
        assert len(result.notes) == 1 and "may have expired" in result.notes[0]
        assert [request.authorization for request in hub.requests if request.authorization] == [
            f"Bearer {TOKEN}"
        ]

    def test_a_token_of_two_lines_is_refused(self, locate, hub):
        assert_fails(locate(HF_TOKEN=f"{TOKEN}\nsecond: line"), INPUT, "HF_TOKEN")
        assert hub.requests == []

    def test_a_password_in_the_endpoint_reaches_no_message(self, locate, hub):
        endpoint = hub.url.replace("//", f"//user:{TOKEN}@")
        assert_fails(locate("acme/absent", HF_ENDPOINT=endpoint), INPUT, hub.url)

    @pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
    def test_certificates_are_checked(self, locate, hub, tmp_path):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock "
            "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        )
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
        secure = MockHub(tls)
        try:
            secure.publish(NAME, MODEL)
            assert_fails(locate(HF_ENDPOINT=secure.url), NETWORK, "CURL_CA_BUNDLE")
            secure.faults["HEAD", "config.json"] = [answer(302, Location=hub.url)]
            assert_fails(
                locate(HF_ENDPOINT=secure.url, CURL_CA_BUNDLE="cert.pem"), NETWORK, "HTTPS"
            )
            assert_holds(locate(HF_ENDPOINT=secure.url, SSL_CERT_FILE="cert.pem"), MODEL)
        finally:
            secure.close()
        assert hub.requests == []


UNUSABLE_MODELS = [
    ({"adapter_config.json": b"{}", "adapter_model.safetensors": b""}, INPUT, "merge_and_unload"),
    ({**SMALL_FILES, "pytorch_model.bin": b""}, INPUT, "PyTorch .bin"),
    ({"tiny-q4.gguf": b""}, INPUT, "gguf_file"),
    (SMALL_FILES, INPUT, f"has no {WEIGHTS}"),
    ({WEIGHTS: b""}, INPUT, "has no config.json"),
    ({**SMALL_FILES, INDEX: index_of("a", "b"), "a": b""}, INPUT, "lacks the shard b"),
    ({**SMALL_FILES, INDEX: index_of("../a")}, CORRUPT, "not a file inside"),
    ({**SMALL_FILES, INDEX: index_of("/a")}, CORRUPT, "not a file inside"),
    ({**SMALL_FILES, INDEX: index_of(7)}, CORRUPT, "not a file inside"),
    ({**SMALL_FILES, INDEX: index_of()}, CORRUPT, "weight_map"),
]


class TestRefusals:
    @pytest.mark.parametrize(("files", "status", "phrase"), UNUSABLE_MODELS)
    def test_an_unusable_model_is_explained(self, locate, hub, tmp_path, files, status, phrase):
        hub.publish(NAME, files)
        assert_fails(locate(), status, NAME, phrase)
        write_files(tmp_path / "folder", files)
        assert_fails(locate("folder"), status, "folder", phrase)

    @pytest.mark.parametrize("is_mirror", [False, True])
    def test_unknown_names_and_revisions(self, locate, hub, cache, is_mirror):
        hub.is_mirror = is_mirror
        assert_fails(locate("acme/absent"), INPUT, "acme/absent", "no such folder", "no such model")
        assert_fails(locate(NAME, "v9"), INPUT, 'revision "v9"')
        assert not cache.exists()

    @pytest.mark.parametrize(
        "path",
        ["./tiny", "/absent/tiny", "a/b/c", "tiny/", "../absent", "a--b", "é", "", "a" * 999],
    )
    def test_a_mistyped_path_stays_off_the_network(self, locate, hub, path):
        assert_fails(locate(path), INPUT, "no such folder; check the path")
        assert hub.requests == []

    @pytest.mark.parametrize("revision", ["../x", "/x", "a/../../x", "a\nb", "r" * 300])
    def test_a_revision_stays_inside_the_cache(self, locate, hub, revision):
        assert_fails(locate(NAME, revision), INPUT, "cannot be a revision")
        assert hub.requests == []

    @pytest.mark.parametrize(
        "headers",
        [
            {},
            {"ETag": '"../../x"', "X_Repo_Commit": "a" * 40},
            {"ETag": "a" * 40, "X_Repo_Commit": ".."},
        ],
    )
    def test_a_server_cannot_name_paths(self, locate, hub, cache, headers):
        hub.is_mirror = True
        hub.faults["HEAD", "config.json"] = [answer(200, **headers)]
        assert_fails(locate(), NETWORK, "no valid commit and hash")
        assert not cache.exists()

    def test_a_pinned_commit_is_not_swapped(self, locate, hub):
        hub.commits[NAME, "b" * 40] = hub.commit
        assert_fails(locate(NAME, "b" * 40), NETWORK, "in place of")

    def test_the_endpoint_must_be_an_address(self, locate):
        assert_fails(locate(HF_ENDPOINT="file:///absent"), USAGE, "HF_ENDPOINT")


class TestFolders:
    def test_a_folder_wins_over_a_hub_name(self, locate, hub, tmp_path):
        write_files(tmp_path / NAME, MODEL)
        result = locate(NAME, "v1")
        assert (result.folder, result.name, result.commit) == (str(tmp_path / NAME),) * 2 + ("",)
        assert "revision is ignored" in result.notes[0]
        assert hub.requests == []

    def test_a_file_is_not_a_model(self, locate, tmp_path):
        write_files(tmp_path, {"tiny.gguf": b"", WEIGHTS: b""})
        assert_fails(locate("tiny.gguf"), INPUT, "gguf_file")
        assert_fails(locate(WEIGHTS), INPUT, "give the folder")
