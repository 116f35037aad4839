"""Damaged, foreign and mismatched caches are refused, with the file named."""

import numpy as np
import pytest
from numpy_reader import control_layout, sha256
from tiny_models import write_prompts
from tiny_pipeline import TABLE, edited_json, flipped, hashes, write_checksums

CONFIG = f"configs/{TABLE}.json"
MANIFEST, CONTROL, PAYLOAD = (
    f"{TABLE}/layer_01/{name}" for name in ["manifest.json", "control.npz", "payload.bin"]
)
ROUTER = "routers/layer_01/other.safetensors"


@pytest.fixture
def documents(pipeline, tmp_path):
    return write_prompts(tmp_path / "new.jsonl", pipeline.unseen_prompts(5))


@pytest.fixture
def refused(cli, cache, documents):
    """Asserts that `verify` fails and `run` refuses, and that both say each phrase."""

    def check(*phrases):
        failure = cli.refusal("verify", "--cache", cache, status=1)
        refusal = cli.refusal("run", "--cache", cache, "-f", documents)
        for phrase in phrases:
            assert phrase in failure and phrase in refusal

    return check


def test_verify_names_any_damaged_or_missing_file(cli, cache):
    def assert_named(name):
        report = cli.json("verify", "--cache", cache, status=1)
        assert report["ok"] is False
        assert any(name in failure for failure in report["failures"]), report["failures"]

    for name in hashes(cache):
        path = cache / name
        content = path.read_bytes()
        flips = [flipped(content, offset) for offset in (10, len(content) // 2, -1)]
        for damaged in *flips, content[:-1]:
            path.write_bytes(damaged)
            assert_named(name)
        path.unlink()
        assert_named(name)
        path.write_bytes(content)
    assert cli.json("verify", "--cache", cache)["ok"] is True


def test_verify_notices_any_change_to_the_checksums(cli, cache):
    path = cache / "SHA256SUMS"
    content = path.read_bytes()
    lines = content.splitlines(keepends=True)
    letter = next(offset for offset in range(64) if content[offset : offset + 1].isalpha())
    changes = [flipped(content, offset) for offset in (64, 65, 66, 80, len(lines[0]) - 1)]
    changes += [flipped(content, letter, mask=0x20), b""]
    changes += [content.replace(line, b"") for line in lines if b"README.md" not in line]
    changes += [content + b"0" * 64 + lines[0][64:]]  # a second line for one file
    for changed in changes:
        path.write_bytes(changed)
        assert "SHA256SUMS" in cli.refusal("verify", "--cache", cache, status=1)


@pytest.mark.parametrize("name", [MANIFEST, CONTROL, PAYLOAD, ROUTER])
def test_new_checksums_do_not_hide_damage(cache, pipeline, refused, name):
    """`run` does not read SHA256SUMS, and relies on the chain of hashes from the config."""
    path = cache / name
    content = path.read_bytes()
    layer = pipeline.table.layers[1]
    offsets = {
        MANIFEST: [content.find(b"0.02") + 3],
        CONTROL: [content.find(layer.control["low"].tobytes())],
        PAYLOAD: [layer.record_span(region)[1] - 1 for region in layer.predictors],
        ROUTER: [-1],
    }
    for damaged in flipped(content, *offsets[name]), content[:-1], b"":
        path.write_bytes(damaged)
        write_checksums(cache)
        refused(str(path))
    path.unlink()
    path.mkdir()
    write_checksums(cache)
    refused(str(path))


@pytest.mark.parametrize(
    "array, change",
    [
        ("other_offset", lambda values: values + 4),
        ("other_offset", lambda values: values + 2**20),
        ("other_offset", lambda values: np.full_like(values, 2**64 - 64)),
        ("other_rank", lambda values: values + 1),
        ("other_rank", lambda values: values.astype("u8")),
        ("other_low", lambda values: values[1:]),
        ("other_gate_threshold", lambda values: values * np.inf),
        ("other_u_scale", lambda values: values * np.nan),
    ],
)
def test_control_arrays_are_checked_though_every_hash_fits(cache, refused, array, change):
    with np.load(cache / CONTROL) as archive:
        arrays = {name: archive[name] for name in control_layout(0, 0)}
    arrays[array] = change(arrays[array])
    np.savez(cache / CONTROL, **arrays)
    with edited_json(cache / MANIFEST) as manifest:
        manifest["control_arrays_sha256"] = sha256(b"".join(map(bytes, arrays.values())))
    with edited_json(cache / CONFIG) as config:
        config["manifests"][1]["sha256"] = sha256((cache / MANIFEST).read_bytes())
    write_checksums(cache)
    refused(CONTROL)


@pytest.mark.parametrize("name", [CONFIG, MANIFEST])
@pytest.mark.parametrize(
    "change, phrase",
    [({"version": 9}, "newer format version 9"), ({"format": None}, "another tool")],
)
def test_other_formats_are_recognised(cache, refused, name, change, phrase):
    with edited_json(cache / name) as content:
        content.update(change)
    write_checksums(cache)
    refused(name, phrase)


def test_a_config_may_enable_fewer_layers_and_have_unknown_keys(cli, pipeline, cache):
    with edited_json(cache / CONFIG) as config:
        config.update(layers=[2], comment="ours")
    write_checksums(cache)

    def replay(folder, *flags):
        return cli.json("verify", "--cache", folder, "--replay", pipeline.capture, *flags)

    assert replay(cache) == replay(pipeline.cache, "--layers", 2)
    assert replay(cache, "--layers", "0-2") == replay(pipeline.cache)


def test_paths_that_leave_the_folder_are_refused(cli, cache, documents):
    content = (cache / "SHA256SUMS").read_text()
    for path in documents, f"../{documents.name}", f"configs/../../{documents.name}":
        (cache / "SHA256SUMS").write_text(f"{content}{sha256(documents.read_bytes())}  {path}\n")
        assert "not inside its folder" in cli.refusal("verify", "--cache", cache, status=1)
    for command in ["run", "-f", documents, "--cache"], ["inspect"]:
        assert "no table" in cli.refusal(*command, cache, "--table", f"../configs/{TABLE}")


def test_other_weights_are_refused(cli, pipeline, documents, tmp_path):
    other = ["-m", pipeline.other_model]
    cli("collect", *other, "-f", documents, "--max-new-tokens", 1, "-o", tmp_path / "capture")
    for command in (
        ["run", *other, "-f", documents],
        ["verify", *other, "-f", documents],
        ["verify", *other],
        ["verify", "--replay", tmp_path / "capture"],
    ):
        assert "has other weights" in cli.refusal(*command, "--cache", pipeline.cache)
    cli("verify", "--cache", pipeline.cache, "-m", pipeline.model)


def test_a_model_that_has_moved_is_given_with_a_flag(cli, pipeline, cache, documents, tmp_path):
    with edited_json(cache / CONFIG) as config:
        config["model"]["name"] = str(tmp_path / "gone")
    assert "give -m" in cli.refusal("run", "--cache", cache, "-f", documents)
    cli("run", "--cache", cache, "-f", documents, "-m", pipeline.model)
