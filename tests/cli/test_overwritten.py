"""A server whose cache or model is overwritten goes on with the ones that it opened."""

import shutil
import subprocess

import pytest
from engine_support import json_lines, save_chat_model
from serving import serving

QUESTIONS = [f"Where is card {number}?" for number in range(4)]


@pytest.fixture(scope="module")
def built(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    save_chat_model(folder / "model")
    for name, text in ("cache", "Where is card {}?"), ("other", "Can I change PIN {} today?"):
        documents = json_lines({"text": text.format(number)} for number in range(200))
        flags = ["--max-new-tokens", 8, "--regions", 6, "--tau", 10, "--no-certificate"]
        cli("build", "-m", "model", "-f", "-", *flags, "-o", name, input=documents, cwd=folder)
    return folder


def copy_the_other_over(folder):
    subprocess.run(["cp", "-r", "other/.", "cache/"], cwd=folder, check=True)


def empty_every_file(folder):
    for path in folder.rglob("*.*"):
        path.write_bytes(b"")


@pytest.mark.parametrize("damage", [copy_the_other_over, empty_every_file])
@pytest.mark.parametrize("mode", [[], ["--exact"]], ids=["predictors", "drafts"])
def test_the_old_table_goes_on_answering(cli, built, tmp_path, damage, mode):
    folder = shutil.copytree(built, tmp_path / "copy")
    flags = ["--cache", folder / "cache", "-m", folder / "model", "--max-new-tokens", 8, *mode]
    documents = json_lines({"text": question} for question in QUESTIONS)
    expected = cli.json("run", *flags, "-f", "-", input=documents)
    assert mode or expected["hit_rate"]["combined"] > 0.3
    with serving(cli, *flags) as server:
        damage(folder)
        answers = [server.text(question, temperature=0) for question in QUESTIONS]
        assert server.send(path="/health", method="GET")[0] == 200
    assert answers == [result["text"] for result in expected["results"]]
