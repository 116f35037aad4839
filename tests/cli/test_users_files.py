"""Replacing an output loses nothing that its user has put there."""

import re
import shutil

import pytest
from huggingface_hub import ModelCard
from numpy_reader import sha256
from tiny_pipeline import FIT_FLAGS, TABLE, hashes


def write_notes(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"My {name}")


def assert_notes(folder, names):
    assert [(folder / name).read_text() for name in names] == [f"My {name}" for name in names]


def add_line(folder, name):
    line = f"{sha256((folder / name).read_bytes())}  {name}\n"
    with open(folder / "SHA256SUMS", "a") as checksums:
        checksums.write(line)
    return line


def test_notes_in_a_sets_folders_stay(cli, pipeline, cache, tmp_path):
    folders = [
        TABLE,
        f"{TABLE}/layer_01",
        f"{TABLE}/layer_02",
        f"drafts/{TABLE}",
        "routers/layer_02",
    ]
    notes = [f"{folder}/notes.txt" for folder in folders]
    write_notes(cache, notes)
    line = add_line(cache, notes[0])
    flags = ["--layers", 1, "--no-drafts", "--no-certificate"]
    pipeline.pack(cache, *flags, "--force")
    pipeline.pack(tmp_path / "fresh", *flags)
    assert_notes(cache, notes)
    assert hashes(cache).keys() == hashes(tmp_path / "fresh").keys() | set(notes)
    assert line in (cache / "SHA256SUMS").read_text()
    assert not (cache / TABLE / "layer_00").exists()
    cli("verify", "--cache", cache)


@pytest.mark.parametrize("text", [f"SHA256 (data.csv) = {64 * 'a'}\n", f"{64 * 'a'}  data.csv\n"])
def test_the_users_own_checksums_are_set_aside(cli, pipeline, tmp_path, text):
    folder = tmp_path / "project"
    notes = ["README.md", "configs/app.yaml", "routers/users.py", "SHA256SUMS.old"]
    write_notes(folder, [*notes, "drafts"])
    (folder / "SHA256SUMS").write_text(text)
    pipeline.pack(folder, "--no-certificate")
    assert_notes(folder, notes)
    assert (folder / "SHA256SUMS.old2").read_text() == text
    assert (folder / "drafts.old").read_text() == "My drafts"
    cli("verify", "--cache", folder)


def test_shared_routers_stay_even_if_the_checksums_do_not_list_them(cli, pipeline, cache, tmp_path):
    (cache / "SHA256SUMS").write_text("")
    cli("fit", pipeline.capture, "--regions", 5, "--layers", 1, "-o", tmp_path / "fit")
    assert "other routers" in cli.refusal("pack", tmp_path / "fit", "--table", "b", "-o", cache)


def test_notes_in_a_capture_and_a_fit_stay(cli, pipeline, tmp_path):
    capture = shutil.copytree(pipeline.capture, tmp_path / "capture")
    fit = shutil.copytree(pipeline.fit, tmp_path / "fit")
    notes = ["layer_02.backup.h5", "layer_02_mine.safetensors", "routers/layer_02/notes.txt"]
    for folder in capture, fit:
        write_notes(folder, notes)
    line = add_line(fit, notes[1])
    cli("collect", *pipeline.collect_flags, "--layers", 1, "-o", capture, "--force")
    cli("fit", capture, *FIT_FLAGS, "-o", fit, "--force")
    for folder in capture, fit:
        assert_notes(folder, notes)
        assert {name for name in hashes(folder) if "layer_02" in name} == set(notes)
    assert line in (fit / "SHA256SUMS").read_text()


def test_another_tools_file_of_the_same_name_is_not_replaced(cli, pipeline, tmp_path):
    for command, source in ("sweep", pipeline.fit), ("fit", pipeline.capture):
        (tmp_path / f"{command}.json").write_text('{"method": "bayes"}')
        assert "another tool's" in cli.refusal(command, source, "-o", tmp_path, "--force")
        assert (tmp_path / f"{command}.json").read_text() == '{"method": "bayes"}'


def test_a_template_that_was_added_to_a_converted_model_is_set_aside(cli, pipeline, tmp_path):
    flags = ["-f", pipeline.documents, "--limit", 20, "--raw", "--steps", 1, "--length", 8]
    command = ["distill", "-m", pipeline.model, *flags, "--engram-layers", "none", "--no-trials"]
    cli(*command, "-o", tmp_path / "model")
    write_notes(tmp_path / "model", ["chat_template.jinja", "model-best-of-3.safetensors"])
    cli(*command, "-o", tmp_path / "model", "--force")
    assert (tmp_path / "model/chat_template.jinja.old").read_text() == "My chat_template.jinja"
    assert_notes(tmp_path / "model", ["model-best-of-3.safetensors"])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edited_card_gets_new_figures_and_keeps_its_text(cli, pipeline, cache, line_end):
    def edited(text):
        text = text.replace("tags:", "license: mit\ntags:").replace("| Table |", "| Name |")
        text = re.sub(rf"(\| `{TABLE}` \| [^|]*) \|(.*)", r"\1 (τ tuned) |\2 ours |", text)
        return (text + f"\n| `{TABLE}` | a | b | c | d | e |\nAsk us.").replace("\n", line_end)

    plain = shutil.copytree(cache, cache.parent / "plain")
    card = cache / "README.md"
    card.write_bytes(edited(card.read_text()).encode())
    (cache / "SHA256SUMS").write_text(
        "".join(f"{hash}  {name}\n" for name, hash in hashes(cache).items() if name != "SHA256SUMS")
    )
    for flags in ["--force", "--layers", 1], ["--table", "second"]:
        before = card.read_bytes()
        for folder in cache, plain:
            pipeline.pack(folder, "--no-certificate", *flags)
        assert before != card.read_bytes() == edited((plain / "README.md").read_text()).encode()
    assert ModelCard.load(card).data.license == "mit" and b"confidence" not in card.read_bytes()
    cli("verify", "--cache", cache)


def test_a_card_that_an_earlier_rebuild_left_stale_is_renewed(pipeline, cache):
    card = cache / "README.md"
    fresh = card.read_text()
    stale = re.sub(r"`[0-9a-f]{64}`", f"`{64 * '0'}`", fresh)
    card.write_text(
        re.sub(r"(\| `.*?` \|).*", r"\1 0-29 | 1 MiB | 1% | 2 | at most 1% |", stale) + "Mine"
    )
    pipeline.pack(cache, "--force")
    assert card.read_text() == fresh + "Mine"
