"""Every stage's output for a tiny model, and ways to look at such folders and to damage them."""

import json
from contextlib import contextmanager
from functools import cached_property

import h5py
import hdf5plugin  # noqa: F401 (registers the Zstandard filter)
from numpy_reader import Table, sha256, split_of
from safetensors.numpy import load_file
from tiny_models import make_llama, random_prompts, write_prompts

LAYERS = [0, 1, 2]
WIDTH = 44
NEW_TOKENS = 6
TAU = 0.02
BUDGET = 48 * 1024
TABLE = "cache_48kib"

# At these, many calls hit and many miss, some hits violate, and the budget makes ranks differ.
COLLECT_FLAGS = ["--max-new-tokens", NEW_TOKENS]
FIT_FLAGS = ["--regions", 24]
PACK_FLAGS = ["--tau", TAU, "--budget", "48KiB", "--violation-target", 0.15]

# Nearer than this to a boundary, two readers may disagree.
ROUNDING = 1e-3


def narrow_prompts(count, seed):
    return random_prompts(count, seed, shortest=5, longest=10, vocabulary=9)


class Pipeline:
    def __init__(self, cli, folder):
        self.cli = cli
        self.folder = folder
        self.model, self.capture, self.fit, self.cache = (
            folder / name for name in ["model", "capture", "fit", "cache"]
        )
        make_llama().save_pretrained(self.model)
        self.prompts = narrow_prompts(700, seed=0)
        self.documents = write_prompts(folder / "documents.jsonl", self.prompts)
        self.collect_flags = ["-m", self.model, "-f", self.documents, *COLLECT_FLAGS]
        cli("collect", *self.collect_flags, "-o", self.capture)
        cli("fit", self.capture, *FIT_FLAGS, "-o", self.fit)
        self.pack(self.cache)
        self.table = Table(self.cache)
        self.rows = load_file(self.capture / "rows.safetensors")
        self.corpus = load_file(self.capture / "documents.safetensors")

    def pack(self, cache, *flags, **options):
        return self.cli("pack", self.fit, *PACK_FLAGS, "-o", cache, *flags, **options)

    def passages(self, split):
        """Each document's key, its tokens with the answer, and its prompt's length."""
        corpus = self.corpus
        ends = corpus["length"].cumsum()
        for key, end, length in zip(corpus["key"], ends, corpus["length"], strict=True):
            if split_of(int(key)) == split:
                span = slice(end - length, end)
                yield (
                    int(key),
                    corpus["token"][span].tolist(),
                    int((corpus["kind"][span] == 0).sum()),
                )

    def activations(self, layer):
        with h5py.File(self.capture / f"layer_{layer:02}.h5") as file:
            return {name: dataset[:] for name, dataset in file.items()}

    def unseen_prompts(self, count):
        prompts = map(tuple, narrow_prompts(count, seed=1))
        return [list(ids) for ids in dict.fromkeys(prompts) if list(ids) not in self.prompts]

    @cached_property
    def other_model(self):
        """The same but for one MLP weight."""
        model = make_llama()
        model.model.layers[1].mlp.down_proj.weight.data[3, 5] *= 2
        model.save_pretrained(self.folder / "other_model")
        return self.folder / "other_model"


def hashes(folder):
    """Of every file below a folder, by relative path."""
    files = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return {name: sha256((folder / name).read_bytes()) for name in files}


def write_checksums(folder):
    lines = [f"{hash}  {name}\n" for name, hash in hashes(folder).items() if name != "SHA256SUMS"]
    (folder / "SHA256SUMS").write_text("".join(lines))


def flipped(content, *offsets, mask=1):
    changed = bytearray(content)
    for offset in offsets:
        changed[offset] ^= mask
    return bytes(changed)


@contextmanager
def edited_json(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))
