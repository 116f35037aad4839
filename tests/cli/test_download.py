"""`download` from a hub on loopback, and the model card that `pack` writes for it."""

import json
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard
from huggingface_hub.utils import filter_repo_objects
from mock_hub import MockHub, answer, cut_after, flip_a_byte, stay_silent
from numpy_reader import sha256
from tiny_pipeline import TABLE, flipped, hashes

REPO = "team/tables"
OTHER = "cache_16kib"
PAYLOAD = f"{TABLE}/layer_01/payload.bin"
TOKEN = "hf_notforanyoneelse"


def upload_command(output):
    return shlex.split(next(line for line in output.splitlines() if "hf upload" in line))


@pytest.fixture(scope="module")
def source(pipeline, tmp_path_factory):
    """A cache of two sets, and those of its files that the printed command uploads."""
    folder = shutil.copytree(pipeline.cache, tmp_path_factory.mktemp("source") / "it's $a cache")
    command = upload_command(pipeline.pack(folder, "--budget", "16KiB").stdout)
    assert command[3:5] == [str(folder), "."]
    names = filter_repo_objects(
        hashes(folder), ignore_patterns=command[command.index("--exclude") + 1]
    )
    return folder, {name: (folder / name).read_bytes() for name in names}


@pytest.fixture
def hub(source):
    server = MockHub()
    server.publish(REPO, source[1])
    yield server
    server.close()


@pytest.fixture
def download(cli, hub, tmp_path):
    def run(*flags, budget="48KiB", env=None, **options):
        environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "MLP_CACHE_REPO": REPO}
        environment |= {"HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "", "no_proxy": "127.0.0.1"}
        flags = ["--output", tmp_path / "out", *(["--budget", budget] if budget else []), *flags]
        return cli("download", *flags, env=environment | (env or {}), **options)

    return run


def assert_whole(cli, folder, source, tables=(TABLE,)):
    kept = ("routers/", *tables, *(f"configs/{table}" for table in tables))
    expected = {name: sha256(data) for name, data in source[1].items() if name.startswith(kept)}
    found = hashes(folder)
    assert {name: found[name] for name in found.keys() - {"README.md", "SHA256SUMS"}} == expected
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    assert cli.json("verify", "--cache", folder, "--table", tables[0])["ok"]
    assert not list(folder.parent.glob("*.mlpc-*"))


def large_requests(hub):
    return [request for request in hub.requests if request.file.endswith((".bin", ".npz"))]


def test_it_fetches_one_set_and_then_another(cli, hub, download, source, pipeline, tmp_path):
    report = json.loads(download("--json").stdout)
    assert (report["table"], report["has_drafts"]) == (TABLE, False)
    assert report["revision"] == hub.commits[REPO, "main"]
    assert not [request for request in hub.requests if request.file.startswith(OTHER)]
    assert_whole(cli, tmp_path / "out", source)
    asked = ["-f", pipeline.documents, "--limit", 3]
    for flags in [], ["--exact"]:
        assert (
            cli.json("run", "--cache", tmp_path / "out", *asked, *flags)["results"]
            == cli.json("run", "--cache", pipeline.cache, *asked, *flags)["results"]
        )
    hub.requests.clear()
    download("--table", OTHER, budget=None)
    assert not [request for request in hub.requests if request.file.startswith("routers")]
    assert_whole(cli, tmp_path / "out", source, (TABLE, OTHER))


def test_drafts_come_along_if_they_were_uploaded(hub, download, source, tmp_path):
    hub.publish(REPO, {name: (source[0] / name).read_bytes() for name in hashes(source[0])})
    assert json.loads(download("--json").stdout)["has_drafts"]
    assert hashes(tmp_path / "out/drafts" / TABLE) == hashes(source[0] / "drafts" / TABLE)


def test_a_whole_copy_of_the_repository_verifies(cli, source, tmp_path):
    copy = shutil.copytree(source[0], tmp_path / "copy", ignore=shutil.ignore_patterns("drafts"))
    assert "drafts were left out" in cli("verify", "--cache", copy, "--table", TABLE).stderr


def test_a_choice_that_is_not_there_lists_those_that_are(hub, download, tmp_path):
    for budget in "1", None:
        message = download(budget=budget, status=2).stderr
        assert TABLE in message and OTHER in message
    assert "no such repository" in download("--repo", "team/absent", status=2).stderr
    assert "no revision" in download("--revision", "absent", status=2).stderr
    assert "MLP_CACHE_REPO" in download(env={"MLP_CACHE_REPO": ""}, status=2).stderr
    assert not large_requests(hub) and not list(tmp_path.iterdir())


def test_a_finished_table_is_not_fetched_again(cli, hub, download, source, tmp_path):
    download()
    assert "--force" in download(status=2).stderr
    hub.requests.clear()
    download("--resume")
    assert not large_requests(hub)
    damaged = tmp_path / "out" / PAYLOAD
    damaged.write_bytes(flipped(damaged.read_bytes(), 9))
    download("--force")
    assert {request.file for request in large_requests(hub)} == {PAYLOAD}
    assert_whole(cli, tmp_path / "out", source)


@pytest.mark.parametrize("name", [PAYLOAD, "routers/layer_00/other.safetensors", "SHA256SUMS"])
def test_passing_faults_are_outlasted(cli, hub, download, source, tmp_path, name):
    hub.faults["GET", name] = [cut_after(100), answer(503), cut_after(100)]
    hub.faults["GET", f"{TABLE}/layer_02/control.npz"] = [flip_a_byte]
    download()
    ranges = [each.range for each in hub.requests if each.file == name]
    assert ranges[-1] == "bytes=200-"
    assert_whole(cli, tmp_path / "out", source)


def test_it_waits_as_long_as_the_rate_limit_says(cli, hub, download, source, tmp_path):
    hub.faults["GET", PAYLOAD] = [answer(429, RateLimit='"resolvers";r=0;t=1')]
    assert "trying again in 1 s" in download().stderr
    assert_whole(cli, tmp_path / "out", source)


def longer(reply):
    return replace(reply, body=reply.body + b"more")


@pytest.mark.parametrize(
    ("fault", "cause"), [(flip_a_byte, "its hash"), (answer(429), "429"), (longer, "more than")]
)
def test_a_lasting_fault_harms_nothing_and_is_resumed(
    cli, hub, download, source, tmp_path, fault, cause
):
    download("--table", OTHER, budget=None)
    (tmp_path / "out/notes.txt").write_text("mine")
    before = hashes(tmp_path / "out")
    hub.faults["GET", PAYLOAD] = [fault] * 20
    message = download(status=3).stderr
    assert PAYLOAD in message and cause in message
    assert hashes(tmp_path / "out") == before
    hub.faults.clear()
    hub.requests.clear()
    download()
    assert not [request for request in large_requests(hub) if "layer_00" in request.file]
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    (tmp_path / "out/notes.txt").unlink()
    assert_whole(cli, tmp_path / "out", source, (TABLE, OTHER))


def test_a_killed_download_goes_on_within_the_file(cli, hub, download, source, tmp_path):
    hub.faults["GET", PAYLOAD] = [cut_after(1000), stay_silent]
    with pytest.raises(subprocess.TimeoutExpired):
        download(timeout=3)
    assert not (tmp_path / "out").exists()
    hub.requests.clear()
    download()
    assert hub.downloads(PAYLOAD) == ["bytes=1000-"]
    assert_whole(cli, tmp_path / "out", source)


@pytest.mark.parametrize("path", ["../escaped", "configs/../../escaped.json", "{tmp}/escaped"])
def test_a_path_outside_the_folder_is_refused(hub, download, source, tmp_path, path):
    path = path.format(tmp=tmp_path)
    listed = source[1]["SHA256SUMS"] + f"{sha256(b'x')}  {path}\n".encode()
    hub.publish(REPO, source[1] | {"SHA256SUMS": listed, path: b"x"})
    assert "not inside its folder" in download(status=2).stderr
    assert not list(tmp_path.iterdir())


def listing(files):
    lines = "".join(f"{sha256(data)}  {name}\n" for name, data in files.items())
    return files | {"SHA256SUMS": lines.encode()}


FOREIGN = {"cache_1gib/layer_00/payload.bin": b"large", "configs/cache_1gib.json": b'{"tau": 1}'}


@pytest.mark.parametrize(
    "files",
    [
        FOREIGN,
        listing(FOREIGN),
        listing({"model.bin": b"large"}),
        FOREIGN | {"SHA256SUMS": b"0" * 64 + b" *./payload.bin\n"},
    ],
)
def test_another_tools_repository_is_named_before_any_large_file(hub, download, tmp_path, files):
    hub.publish(REPO, files)
    message = download(budget="1", status=2).stderr
    assert "another tool" in message and f"error: {REPO}" in message
    assert not large_requests(hub) and not list(tmp_path.iterdir())


def test_a_missing_file_is_named(hub, download, source, tmp_path):
    hub.publish(REPO, {name: data for name, data in source[1].items() if name != PAYLOAD})
    assert f"lacks {PAYLOAD}" in download(status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_cache_with_other_routers_is_left_alone(cli, hub, download, pipeline, tmp_path):
    cli("fit", pipeline.capture, "--regions", 2, "-o", tmp_path / "fit")
    cli("pack", tmp_path / "fit", "-o", tmp_path / "out")
    before = hashes(tmp_path / "out")
    assert "other routers" in download("--force", status=2).stderr
    assert hashes(tmp_path / "out") == before and not large_requests(hub)


def test_the_token_goes_to_the_hub_alone(hub, download, tmp_path):
    hub.gate = TOKEN
    assert "HF_TOKEN" in download(status=2).stderr
    hub.requests.clear()
    hub.faults["GET", PAYLOAD] = [answer(500)]
    done = download(env={"HF_TOKEN": TOKEN})
    sent = {(request.server, request.authorization) for request in hub.requests}
    assert sent == {("hub", f"Bearer {TOKEN}"), ("storage", None)}
    assert TOKEN not in done.stdout + done.stderr


def test_the_card_describes_every_set_and_no_local_path(source, pipeline):
    card = ModelCard.load(source[0] / "README.md")
    assert card.data.library_name == "mlp-cache"
    assert f"| `{TABLE}` | 0-2 |" in card.text and f"| `{OTHER}` | 0-2 |" in card.text
    assert str(pipeline.folder) not in card.content


def test_a_card_that_the_user_changed_stays(cli, pipeline, cache):
    (cache / "README.md").write_text("Mine")
    assert "on purpose" in cli.refusal("verify", "--cache", cache, status=1)
    pipeline.pack(cache, "--budget", "16KiB")
    assert (cache / "README.md").read_text() == "Mine"
    assert cli.json("verify", "--cache", cache, "--table", TABLE)["ok"]


def test_a_set_of_a_later_release_does_not_block_another(cli, hub, download, source, tmp_path):
    hub.publish(REPO, source[1] | {f"configs/{OTHER}.json": b'{"version": 2}'})
    download("--table", TABLE, budget=None)
    assert_whole(cli, tmp_path / "out", source)
