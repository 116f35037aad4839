"""What the commands make of documents: the draw, the encoding, and names on a terminal."""

import json
import pty
import re
import shutil
import subprocess
import tty
from collections import Counter

import pytest
from engine_support import id_lines, json_lines, save_chat_model

CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents") / "model"
    save_chat_model(folder)
    return folder


def drawn_lines(cli, model, content, limit, seed=0):
    flags = ["--limit", limit, "--seed", seed, "--max-tokens", 4, "--max-new-tokens", 1]
    report = cli.json("run", "-m", model, "-f", "-", *flags, input=content)
    return [result["line"] for result in report["results"]], report["dropped"]


def test_a_seed_draws_what_it_always_has(cli, model):
    assert drawn_lines(cli, model, id_lines([[5]] * 100), 5, seed=3) == ([8, 26, 64, 70, 85], 0)


def test_the_limit_counts_usable_documents(cli, model):
    kinds = [{"input_ids": [5]}, {"input_ids": [5] * 9}, {"input_ids": None}]
    content = json_lines(kinds * 12) + '{"input_ids": [5'
    for seed in range(5):
        lines, _ = drawn_lines(cli, model, content, 10, seed)
        assert len(set(lines)) == 10 and all(line % 3 == 1 for line in lines)
    assert drawn_lines(cli, model, content, 13) == (list(range(1, 37, 3)), 25)


def test_documents_that_are_dropped_do_not_bias_the_draw(cli, model):
    """That one is too long shows only once it is drawn."""
    content = id_lines([[5] if line % 4 == 0 else [5] * 9 for line in range(8000)])
    draws = [drawn_lines(cli, model, content, 200, seed) for seed in range(10)]
    quarters = Counter((line - 1) // 2000 for lines, _ in draws for line in lines)
    assert all(430 < quarters[quarter] < 570 for quarter in range(4)), quarters
    assert sum(dropped for _, dropped in draws) == pytest.approx(3 * 2000, rel=0.1)


def test_the_encoding_reaches_the_commands_and_presets(cli, model, tmp_path):
    text = "".join(f"Gdzie są moje pieniądze, {number}?\n" for number in range(100))
    (tmp_path / "clean.txt").write_text(text)
    (tmp_path / "old.txt").write_text(text, "cp1250")
    (tmp_path / "preset").write_text('{"encoding": "windows-1250"}')
    flags = ["-m", model, "--max-new-tokens", 2, "-f"]
    old = [*flags, tmp_path / "old.txt"]
    expected = cli.json("run", *flags, tmp_path / "clean.txt")["results"]
    assert cli.json("run", *old, "--encoding", "windows-1250")["results"] == expected
    build = ["build", *old, "-o", tmp_path / "cache", "--dry-run"]
    assert "line 1: is not UTF-8" in cli.refusal(*build)
    cli(*build, "--config", tmp_path / "preset")
    unknown = cli.refusal("run", "-m", "no/model", "-f", "-", "--encoding", "klingon", input="")
    assert "--encoding klingon" in unknown


def test_a_seed_is_never_rounded(cli):
    assert "--seed" in cli.refusal("run", "--question", "Hi", "--seed", 2**53 + 1)


def test_control_characters_in_names_are_escaped(cli, model, tmp_path):
    name, shown = "a\x1b[2J\x9b\r", r"a\u001b[2J\u009b\u000d"
    shutil.copytree(model, tmp_path / name)
    (tmp_path / f"{name}.csv").write_text("text,n\nHello,1\n,2\n")
    (tmp_path / "odd.csv").write_text("b\x9b\x7f,c\n1,2\n")
    collect = [
        "collect",
        "-m",
        tmp_path / name,
        "-f",
        tmp_path / f"{name}.csv",
        "--max-new-tokens",
        1,
    ]
    capture = tmp_path / f"{name}.capture"
    outputs = [
        cli.refusal("run", "-m", model, "-f", name),
        cli.refusal("run", "-m", tmp_path / f"{name}.absent", "--question", "Hi"),
        cli(*collect, "-o", capture).stderr,
    ]
    assert all(shown in text and not CONTROLS.search(text) for text in outputs), outputs
    assert r"b\u009b\u007f" in cli.refusal("run", "-m", model, "-f", tmp_path / "odd.csv")
    cli(
        "build",
        *collect[1:3],
        "-f",
        "-",
        "--max-new-tokens",
        2,
        "-o",
        tmp_path / "cache",
        input="".join(f"Where is card {number}?\n" for number in range(200)),
    )
    for flags in [], ["--json"]:
        text = cli("inspect", tmp_path / "cache", *flags).stdout
        assert not CONTROLS.search(text) and r"a\u001b[2J\u009b" in text
    assert json.dumps(name)[1:-1] in json.dumps(json.loads(text))


def test_an_answer_is_escaped_on_a_terminal_alone(cli, model):
    command = ["run", "-m", model, "--question", "Hi", "--temperature", 50, "--max-new-tokens", 100]
    [result] = cli.json(*command)["results"]
    command = [cli.path, *map(str, command)]
    piped = subprocess.run(command, capture_output=True, env=cli.environment, check=True).stdout
    assert CONTROLS.search(result["text"]) and piped.decode().startswith(result["text"])
    screen, line = pty.openpty()
    with open(screen, "rb", 0) as reading, open(line, "wb", 0) as writing:
        tty.setraw(line)
        subprocess.run(command, stdout=writing, env=cli.environment, check=True)
        shown = b""
        while b"Decode" not in shown:
            shown += reading.read(4096)
    escaped = CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", result["text"])
    assert shown.decode().startswith(escaped)
