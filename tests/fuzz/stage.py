"""Sets the stage for each fuzz target: sound files to work among, and each of them as a seed.

python tests/fuzz/stage.py PROGRAM FOLDER SECONDS [TARGET...] then fuzzes, on every processor.
"""

import base64
import gzip
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import transformers
from document_reader import zstd
from engine_support import CHATML, edit_json, json_lines, make_tokenizer, turns
from golden_files import GOLDEN, copy_model
from jinja_cases import TEMPLATES, VARIABLES
from logged_conversations import LOGS
from schemas import SCHEMAS, tool
from tiny_families import (
    TEXT_MODELS,
    TinyQwen35,
    TinySmolVlm,
    make_picture,
    randomised,
    save_as_published,
)

ROOT = Path(__file__).resolve().parents[2]
CORPUS = Path(__file__).resolve().parent / "corpus"
LATEST = sorted(GOLDEN.iterdir())[-1]


def picture(kind, mode="RGB", **options):
    content = io.BytesIO()
    make_picture(9, 7).convert(mode).save(content, kind, **options)
    return content.getvalue()


def conversation():
    url = "data:image/png;base64," + base64.b64encode(picture("png")).decode()
    parts = [{"type": "text", "text": "é?"}, {"type": "image_url", "image_url": {"url": url}}]
    return turns(("system", "Hi."), ("user", parts), ("assistant", "So."), ("user", "And?"))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(files)


def documents(folder):
    table = 'Title\n\na,b,text\n1,"x\ny",café\n2,"""","[{""role"":""user"",""content"":""c""}]"\n'
    records = [{"text": "x\0", "a": 1, "b": "c"}, {"messages": conversation()}, {"input_ids": [3]}]
    question = {"context": "a", "choices": ["b", "c"], "answer": 1}
    files = {
        "a.csv": table,
        "wide.csv": ("sep=;\r\n" + table.replace(",", ";")).encode("utf-16"),
        "a.tsv": table.replace(",", "\t").encode("utf-8-sig"),
        "a.jsonl": json_lines(records),
        "a.json": json.dumps(records, indent=1),
        "a.txt": "one\r\n\ntwo\n",
        "unnamed": "text\nword\n",
        "tasks/a.jsonl": json_lines([question, question | {"image": "a.png"}]),
        "a.csv.gz": 2 * gzip.compress(table.encode(), mtime=0),
        "a.jsonl.zst": 2 * zstd(json_lines(records).encode()),
        "alpaca.csv": 'instruction,input,output,history\na,b,c,"[[""d"",""e""]]"\n',
    }
    return write(folder, files | {f"{name}.jsonl": json_lines(log) for name, log in LOGS.items()})


def settings(folder):
    files = {
        "presets/a.json": (ROOT / "configs/paper.json").read_text(),
        "flags": "--tau=0.1 --layers 2,3 --raw -f a -f b --budget 1GiB --weights int8 -o c",
        "headers": f'X-Repo-Commit: {40 * "a"}\r\nETag: W/"{64 * "b"}"\r\nX-Linked-Size: 7\r\n',
        "baselines/a.json": (ROOT / "tests/verify/support_desk_baseline.json").read_text(),
    }
    words = ["2,4-29", "1.5GiB", "3/8", "owner/name", 40 * "a"]
    return write(folder, files | {f"words/{index}": word for index, word in enumerate(words)})


def request(folder):
    body = {"messages": conversation(), "max_tokens": 5, "stop": ["a"], "temperature": 0.5}
    body |= {
        "top_p": 1,
        "seed": 1,
        "n": 1,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    tools = [tool("find", SCHEMAS[-1][0])]
    call = {"name": "find", "arguments": '{"a": 1}'}
    agent = {"tools": tools, "tool_choice": "required", "logit_bias": {"1": 2}, "logprobs": True}
    agent["messages"] = [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": call}]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
    ]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "content": [{"text": "So"}]},
        {"type": "function_call", "call_id": "1"} | call,
        {"type": "function_call_output", "call_id": "1", "output": "2"},
    ]
    text = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    bodies = {
        "body": body,
        "agent": agent,
        "completions": {"prompt": ["Hi", [1, 2]], "n": 2, "logprobs": 2},
        "responses": {"instructions": "Be brief.", "input": items, "tools": tools, "text": text},
    }
    return write(folder, {name: json.dumps(each) for name, each in bodies.items()})


def schema(folder):
    objects = [each for each, _ in SCHEMAS if isinstance(each, dict)]
    return write(folder, {f"schemas/{n}": json.dumps(each) for n, each in enumerate(objects)})


def image(folder):
    turned = make_picture(1, 1).getexif()
    turned[0x0112] = 6
    files = {f"{mode}.png": picture("png", mode, exif=turned) for mode in ["RGBA", "P", "1"]}
    files |= {f"{mode}.jpg": picture("jpeg", mode, exif=turned) for mode in ["RGB", "CMYK", "L"]}
    return write(folder, files | {"progressive.jpg": picture("jpeg", progressive=True)})


def tokenizer(folder):
    for name in "plain", "split", "marks":
        make_tokenizer().save_pretrained(folder / name)
        write(folder, {f"{name}/text.txt": "It's é 12\n"})
    split = {
        "type": "Split",
        "pattern": {"Regex": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|\p{L}+|\s+(?!\S)|\p{N}{1,3}"},
    }
    steps = [split | {"behavior": "Isolated", "invert": False}]
    steps += [{"type": "Digits", "individual_digits": True}]
    steps += [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}]
    edit_json(
        folder / "split/tokenizer.json",
        normalizer={"type": "NFC"},
        pre_tokenizer={"type": "Sequence", "pretokenizers": steps},
    )
    marking = {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}
    prepending = {"type": "Prepend", "prepend": "\u2581"}
    metaspace = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "first"}
    decoders = [metaspace, {"type": "ByteFallback"}, {"type": "Fuse"}]
    vocabulary = {"\u2581": 0, "t": 1, "\u2581t": 2, "<0x0A>": 3, "?": 4}
    edit_json(
        folder / "marks/tokenizer.json",
        model={
            "vocab": vocabulary,
            "merges": ["\u2581 t"],
            "byte_fallback": True,
            "unk_token": "?",
        },
        normalizer={"type": "Sequence", "normalizers": [prepending, marking]},
        pre_tokenizer=metaspace,
        decoder={"type": "Sequence", "decoders": decoders},
    )
    (folder / "split/chat_template.jinja").unlink()
    edit_json(folder / "split/tokenizer_config.json", chat_template=CHATML)
    return files_in(folder, "*/*")


def template(folder):
    """Each variable is set in the seeds that use it."""
    texts = [
        "".join(
            f"{{% set {name} = {value!r} %}}" for name, value in VARIABLES.items() if name in text
        )
        + text
        for text in TEMPLATES
    ]
    seeing = ["{% set word = messages[0].content %}{{ word | upper | tojson }}{{ messages }}"]
    return write(folder, {f"{index}.jinja": text for index, text in enumerate(texts + seeing)})


def model(folder):
    copy_model(LATEST / "model", folder / "converted")
    for name, (kind, sizes) in TEXT_MODELS.items():
        config = transformers.AutoConfig.for_model(kind, **sizes)
        made = randomised(transformers.AutoModelForCausalLM.from_config(config))
        made.save_pretrained(folder / name.lower().replace(" ", "").replace(",", "-"))
    for name in "Gemma 3 1B", "Phi-4-mini", "Qwen2 with YaRN and windows":
        save_as_published(folder / name.lower().replace(" ", ""), name)
    for each in list(folder.glob("[a-z]*")):
        write(each, {"prompt.jsonl": '{"input_ids": [3, 4, 5]}'})
    for seer in TinyQwen35(folder / "qwen3.5-vl"), TinySmolVlm(folder / "smolvlm"):
        write(seer.folder, {"prompt.jsonl": json_lines([{"messages": conversation()[1:2]}])})
    configs = [name for name in files_in(folder, "*/*.json") if "tokenizer" not in name]
    return configs + files_in(folder, "converted/model-engram*")


def files_in(folder, pattern):
    return sorted(str(path.relative_to(folder)) for path in folder.glob(pattern) if path.is_file())


def artifacts(folder, *kinds):
    for name in "text", "images":
        shutil.copytree(LATEST / name, folder / name)
    found = [name for kind in kinds for name in files_in(folder, f"*/{kind}/**/*")]
    members = [
        f"{name}:{member}"
        for name in found
        if name.endswith(".npz")
        for member in zipfile.ZipFile(folder / name).namelist()
    ]
    return [name for name in found if not name.endswith(".md")] + members


def cache(folder):
    return artifacts(folder, "cache")


def stages(folder):
    """HDF5's own parser is not ours, and is left whole."""
    names = artifacts(folder, "capture", "fit")
    name = b"kept\0"
    record = struct.pack("<Q3sQ5sqQ", 3, b"abc", len(name), name, -1, 0)
    shutil.copy(folder / "text/capture/layer_01.h5", folder / "frames")
    unfinished = [*write(folder, {"record": record}), "frames"]
    return [name for name in names if not name.endswith(".h5")] + unfinished


TARGETS = {
    each.__name__: each
    for each in [
        documents,
        settings,
        request,
        image,
        tokenizer,
        template,
        model,
        cache,
        stages,
        schema,
    ]
}


def set_stage(target, folder):
    """Returns the folder to run in, the seeds' folder, and the environment."""
    stage, seeds = folder / "stage", folder / "seeds"
    for each in stage, seeds:
        each.mkdir(parents=True)
    for index, name in enumerate(TARGETS[target](stage)):
        file, _, member = name.partition(":")
        path = zipfile.Path(stage / file, member) if member else stage / file
        (seeds / str(index)).write_bytes(f"{name}\n".encode() + path.read_bytes())
    (stage / ".fuzz-stage").touch()
    # A forged size may ask for more than there is, which must be a refusal.
    environment = {"ASAN_OPTIONS": "allocator_may_return_null=1", "OMP_NUM_THREADS": "1"}
    environment |= {"FUZZ_TARGET": target, "HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": "/dev/null"}
    return stage, seeds, os.environ | environment


def fuzz(program, folder, seconds, target, staged):
    stage, seeds, environment = staged
    own = folder / target
    (own / "found").mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=3000"]
    flags += [f"-artifact_prefix={own}/", f"-dict={CORPUS / 'words.dict'}"]
    inputs = [own / "found", seeds, *CORPUS.glob(target)]
    with open(own / "log", "w") as log:
        done = subprocess.run([program, *flags, *inputs], cwd=stage, env=environment, stderr=log)
    last = (own / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {last}" if done.returncode == 0 else f"{target}: FAILED; see {own / 'log'}")
    return done.returncode == 0


if __name__ == "__main__":
    program, folder = (Path(each).resolve() for each in sys.argv[1:3])
    # Each run writes files, which is several times faster in memory.
    with (
        tempfile.TemporaryDirectory(
            dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        ) as top,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        staged = {name: set_stage(name, Path(top, name)) for name in sys.argv[4:] or TARGETS}
        passed = pool.map(lambda each: fuzz(program, folder, sys.argv[3], *each), staged.items())
        sys.exit(not all(list(passed)))
