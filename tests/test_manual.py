"""The manual's commands work, its links lead somewhere, and its flags are the programs'."""

import json
import random
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from engine_support import TRAINING_TEXT, json_lines, make_tokenizer
from mock_hub import MockHub
from tiny_families import TinySmolVlm, make_picture
from tiny_models import make_llama

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")])
BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The measurements' commands take hours on public data sets.
RUN = [page for page in PAGES if "mlp-cache " in "".join(BLOCK.findall(page.read_text()))]
RUN.remove(ROOT / "docs/measurements.md")

# Other programs have tests of their own, and a server is stopped once it listens.
PRELUDE = """
set -e
for other in make pip hf snakemake; do eval "$other() { :; }"; done
mlp-cache() {
    if [ "$1" != serve ]; then "$PROGRAM" "$@"; return; fi
    : > serve.log
    "$PROGRAM" "$@" --port 0 2> serve.log &
    until grep -q http:// serve.log; do
        kill -0 $! || { cat serve.log >&2; exit 1; }
        sleep 0.05
    done
    kill $!
    wait $!
}
python() { "$PYTHON" "$@"; }
"""


def name_of(page):
    return str(page.relative_to(ROOT))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def write_documents(folder):
    draw = random.Random(0)
    words = re.findall(r"[a-z]+", " ".join(TRAINING_TEXT))[3:9]
    texts = [" ".join(draw.choices(words, k=5)) for _ in range(100)]
    (folder / "tickets.csv").write_text("\n".join(["text", *texts[:80]]))
    (folder / "new.csv").write_text("\n".join(["text", *texts[80:]]))
    (folder / "articles.txt").write_text("\n".join(texts))
    (folder / "traffic.jsonl").write_text(json_lines({"text": text} for text in texts[:40]))
    task = [{"context": text, "choices": [" is", " my"], "answer": 0} for text in texts[:4]]
    for name in "arc_easy", "piqa":
        (folder / f"{name}.jsonl").write_text(json_lines(task))
    (folder / "scans").mkdir()
    for number in range(30):
        make_picture(20, 20, number).save(folder / f"scans/{number}.png")
    make_picture(20, 20).save(folder / "photo.jpg")


@pytest.fixture(scope="module")
def site(cli, tmp_path_factory):
    """The files that the manual names, and a hub on which its models are tiny ones."""
    folder, models = tmp_path_factory.mktemp("manual"), tmp_path_factory.mktemp("models")
    write_documents(folder)
    shutil.copytree(ROOT / "configs", folder / "configs")
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(folder / "MODEL")
    sizes = {"num_hidden_layers": 32, "hidden_size": 16, "head_dim": 4, "initializer_range": 0.02}
    make_llama(vocab_size=len(tokenizer), **sizes).save_pretrained(folder / "MODEL")
    TinySmolVlm(models)
    parts = "{{ messages[0].content | map(attribute='text', default='<image>') | join }}"
    (models / "chat_template.jinja").write_text(parts)
    flags = ["-m", folder / "MODEL", "-f", folder / "tickets.csv", "--max-new-tokens", 8]
    cli("build", *flags, "--tau", 0.01, "--layers", 1, "-o", models.with_name("published"))
    hub = MockHub()
    hub.publish("HuggingFaceTB/SmolLM2-135M-Instruct", contents(folder / "MODEL"))
    hub.publish("HuggingFaceTB/SmolVLM-256M-Instruct", contents(models))
    hub.publish("OWNER/NAME", contents(models.with_name("published")))
    preset = json.loads((ROOT / "configs/paper.json").read_text())
    commit = hub.publish(preset.pop("model"), contents(folder / "MODEL"))
    hub.commits["Qwen/Qwen3.5-9B", preset["revision"]] = preset["revision"]
    hub.files[preset["revision"]] = hub.files[commit]
    yield folder, hub
    hub.close()


@pytest.mark.slow
@pytest.mark.parametrize("page", RUN, ids=name_of)
def test_its_commands_run(cli, build, site, page, tmp_path):
    folder, hub = site
    commands = "".join(BLOCK.findall(page.read_text()))
    environment = cli.environment | {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_OFFLINE": "",
        "no_proxy": "127.0.0.1",
        "PROGRAM": str(cli.path),
        "PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT / "python"),
        "MLP_CACHE_BUILD": str(build),
    }
    work = shutil.copytree(folder, tmp_path / "work")
    script = f"{PRELUDE}set -x\n{commands}"
    done = subprocess.run(["bash", "-c", script], cwd=work, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_its_links_lead_somewhere():
    links = [
        (page, *target.partition("#")[::2])
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    ]
    broken = [
        (name_of(page), path, anchor)
        for page, path, anchor in links
        if not (target := page.parent / (path or page.name)).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert len(links) > 50 and broken == []


def test_the_reference_is_the_programs_help(cli):
    render = runpy.run_path(str(ROOT / "scripts/reference.py"))["render"]
    assert render(cli.path) == (ROOT / "docs/reference.md").read_text(), "run `make reference`"
