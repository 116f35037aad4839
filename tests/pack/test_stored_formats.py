"""Other tools open a capture, a fit and a cache, and find what docs/formats/ describes."""

import subprocess

import numpy as np
import pytest
from numpy_reader import (
    control_layout,
    fingerprint,
    layout,
    read_json,
    sequence_key,
    sha256,
    split_of,
)
from safetensors.numpy import load_file
from tiny_pipeline import BUDGET, LAYERS, NEW_TOKENS, TABLE, TAU, WIDTH, hashes

ROUTERS = {f"routers/layer_{layer:02}/other.safetensors" for layer in LAYERS}


def documents_layout(count, tokens):
    per_document = {"key": "u8", "split": "u1", "copies": "u4", "length": "u4"}
    arrays = {name: (dtype, (count,)) for name, dtype in per_document.items()}
    return arrays | {"token": ("i4", (tokens,)), "kind": ("u1", (tokens,))}


def rows_of_split(pipeline, split):
    """Without first tokens, in an order that does not depend on the batch."""
    document, position = pipeline.rows["document"], pipeline.rows["position"]
    order = np.lexsort((position, document))
    return order[(pipeline.corpus["split"][document[order]] == split) & (position[order] > 0)]


def test_all_three_record_their_origin(pipeline):
    origin = {
        "model": {
            "name": str(pipeline.model),
            "revision": None,
            "fingerprint": fingerprint(load_file(pipeline.model / "model.safetensors")),
            "arithmetic": "model_type=llama hidden_act=silu use_sliding_window=false "
            "num_attention_heads=4 num_key_value_heads=2 rope_parameters.rope_type=default "
            "rope_parameters.rope_theta=10000 rope_parameters.partial_rotary_factor=1 "
            "rms_norm_eps=1e-06",
            "width": WIDTH,
            "layer_count": len(LAYERS),
            "mlp_weights": 3 * WIDTH * 75,
        },
        "prompt": {
            "system": None,
            "chat_template": None,
            "max_new_tokens": NEW_TOKENS,
            "raw": False,
            "thinking": False,
        },
        "data_sha256": sha256(pipeline.corpus["token"].tobytes()),
        "layers": LAYERS,
    }
    capture = read_json(pipeline.capture / "capture.json", "capture")
    for index in capture, read_json(pipeline.fit / "fit.json", "fit"), pipeline.table.config:
        assert {key: index[key] for key in origin} == origin


@pytest.mark.parametrize("kind", ["fit", "cache"])
def test_checksums_list_every_file(pipeline, kind):
    folder = getattr(pipeline, kind)
    subprocess.run(
        ["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=folder, check=True
    )
    listed = [line[66:] for line in (folder / "SHA256SUMS").read_text().splitlines()]
    assert listed == [name for name in hashes(folder) if name != "SHA256SUMS"]


def test_capture(pipeline):
    index = read_json(pipeline.capture / "capture.json", "capture")
    corpus, rows = pipeline.corpus, (index["rows"],)
    files = {"capture.json", "documents.safetensors", "rows.safetensors"}
    assert set(hashes(pipeline.capture)) == files | {f"layer_{layer:02}.h5" for layer in LAYERS}
    assert layout(corpus) == documents_layout(index["documents"], corpus["length"].sum())
    assert layout(pipeline.rows) == {
        "document": ("u4", rows),
        "position": ("u4", rows),
        "kind": ("u1", rows),
    }
    for layer in LAYERS:
        assert layout(pipeline.activations(layer)) == {
            "x": ("f4", (*rows, WIDTH)),
            "y": ("f4", (*rows, WIDTH)),
            "state_energy": ("f4", rows),
        }
    keys = [sequence_key(prompt) for prompt in pipeline.prompts]
    distinct = sorted(dict.fromkeys(keys), key=split_of)
    assert corpus["key"].tolist() == distinct
    assert corpus["split"].tolist() == [split_of(key) for key in distinct]
    assert corpus["copies"].tolist() == [keys.count(key) for key in distinct]


def test_fit(pipeline):
    index = read_json(pipeline.fit / "fit.json", "fit")
    files = {"fit.json", "documents.safetensors", "SHA256SUMS"} | ROUTERS
    assert set(hashes(pipeline.fit)) == files | {f"layer_{n:02}.safetensors" for n in LAYERS}
    tune = rows_of_split(pipeline, 1)
    assert (index["fit_rows"], index["tune_rows"]) == (len(rows_of_split(pipeline, 0)), len(tune))

    name = "documents.safetensors"
    assert hashes(pipeline.fit)[name] == hashes(pipeline.capture)[name]

    for summary in index["summaries"]:
        arrays = load_file(pipeline.fit / f"layer_{summary['layer']:02}.safetensors")
        shared = list(control_layout(summary["regions"], summary["directions"]).items())[8:]
        assert layout(arrays) == {
            **dict(shared),
            **dict.fromkeys(["other_centre", "other_mean"], ("f4", (summary["fitted"], WIDTH))),
            **dict.fromkeys(["other_v", "other_u"], ("i1", (summary["directions"], WIDTH))),
            **dict.fromkeys(["other_tune_x", "other_tune_y"], ("u2", (len(tune), WIDTH))),
            "other_tune_state_energy": ("f4", (len(tune),)),
            "other_tune_document": ("u4", (len(tune),)),
            "other_tune_kind": ("u1", (len(tune),)),
        }
        assert np.array_equal(arrays["other_tune_kind"], pipeline.rows["kind"][tune])
        recorded = pipeline.activations(summary["layer"])
        for name in "xy":
            assert np.array_equal(
                arrays[f"other_tune_{name}"], recorded[name][tune].view("u4") >> 16
            )


def test_cache(pipeline):
    """The reader has already checked the arrays, the records and the chain of hashes."""
    parts = ["manifest.json", "control.npz", "payload.bin"]
    files = {f"{TABLE}/layer_{layer:02}/{part}" for layer in LAYERS for part in parts}
    files |= {"README.md", "SHA256SUMS", f"configs/{TABLE}.json", f"{TABLE}/documents.safetensors"}
    files |= {f"drafts/{TABLE}/manifest.json", f"drafts/{TABLE}/ngrams.safetensors"}
    assert set(hashes(pipeline.cache)) == files | ROUTERS
    assert all(hashes(pipeline.cache)[name] == hashes(pipeline.fit)[name] for name in ROUTERS)
    assert layout(pipeline.table.documents) == documents_layout(len(pipeline.corpus["key"]), 0)
    assert np.array_equal(pipeline.table.documents["key"], pipeline.corpus["key"])
    for layer in pipeline.table.layers.values():
        manifest = layer.manifest
        assert [manifest[key] for key in ("tau", "violation_target", "budget")] == [
            TAU,
            0.15,
            BUDGET,
        ]
        assert manifest["control_bytes"] == (layer.folder / "control.npz").stat().st_size


def test_a_cache_holds_no_local_path_but_the_models(pipeline):
    for name in hashes(pipeline.cache):
        content = (pipeline.cache / name).read_bytes().replace(bytes(pipeline.model), b"")
        assert pipeline.folder.name.encode() not in content, name
        assert pipeline.documents.name.encode() not in content, name
