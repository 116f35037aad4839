"""collect never damages its input or an earlier capture."""

import os
import resource
import signal
import subprocess
import time

import pytest
from capture_reader import file_bytes
from tiny_models import make_llama, random_prompts, write_prompts


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    make_llama().save_pretrained(folder)
    return folder


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "capture"


@pytest.fixture
def command(model_folder, tmp_path, output):
    def command(count, output=output):
        prompts = random_prompts(count, shortest=30, longest=30)
        path = write_prompts(tmp_path / f"{count}.jsonl", prompts)
        return ["collect", "-m", model_folder, "-f", path, "--raw", "--quiet", "-o", output]

    return command


@pytest.fixture
def older(cli, command, output):
    cli(*command(3))
    return file_bytes(output)


def test_only_force_replaces_a_capture(cli, command, output, older, tmp_path):
    assert "--force" in cli.refusal(*command(5))
    assert file_bytes(output) == older

    (output / "notes.txt").write_text("mine")
    cli(*command(5), "--layers", 1, "--force")
    cli(*command(5, tmp_path / "fresh"), "--layers", 1)
    assert file_bytes(output) == file_bytes(tmp_path / "fresh") | {"notes.txt": b"mine"}
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["direct", "symbolic", "hard"])
def test_the_output_is_never_the_input(cli, command, tmp_path, link):
    documents = target = tmp_path / "3.jsonl"
    arguments = command(3)[:-1]
    before = documents.read_bytes()
    if link is not None:
        target = tmp_path / "alias"
        link(documents, target)
    assert "give -o another path" in cli.refusal(*arguments, target, "--force")
    assert documents.read_bytes() == target.read_bytes() == before


def test_the_output_is_never_the_models_folder(cli, command, model_folder):
    before = file_bytes(model_folder)
    assert "is not a capture" in cli.refusal(*command(3, model_folder), "--force")
    assert file_bytes(model_folder) == before


@pytest.mark.parametrize(
    ("count", "limit", "name"),
    [
        (5, 0, "job"),
        (5, 1000, "fit_to_test"),
        (220, 100_000, "layer_00.h5"),
        (220, 500_000, "layer_00.h5"),
    ],
    ids=["journal", "checkpoint", "first x", "first y"],
)
def test_a_failing_write_leaves_the_older_capture(cli, command, output, older, count, limit, name):
    message = cli.refusal(
        *command(count),
        "--force",
        status=3,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    [line] = message.splitlines()
    assert f"{name}: cannot write: File too large" in line
    assert file_bytes(output) == older
    assert list(output.parent.iterdir()) == [output]


def test_a_second_writer_and_then_a_kill(cli, command, output, older, tmp_path):
    arguments = [cli.path, *map(str, command(5000)), "--force"]
    writer = subprocess.Popen(arguments, env=cli.environment)
    try:
        while not any(path.stat().st_size > 200_000 for path in output.parent.glob("*/*/new/*.h5")):
            assert writer.poll() is None
            time.sleep(0.005)
        writer.send_signal(signal.SIGSTOP)
        [line] = cli.refusal(*command(5), "--force").splitlines()
        assert "another process is writing it; wait, or give -o another path" in line
    finally:
        writer.kill()
    assert writer.wait() == -signal.SIGKILL
    assert file_bytes(output) == older

    cli(*command(5), "--force")
    cli(*command(5, tmp_path / "fresh"))
    assert file_bytes(output) == file_bytes(tmp_path / "fresh")
    assert list(output.parent.iterdir()) == [output]
