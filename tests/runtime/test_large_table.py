"""A payload past 4 GiB: a packed table's records, moved behind a hole in a sparse file."""

import os
import subprocess
from pathlib import Path

import numpy as np
from numpy_reader import ALIGNMENT, sha256
from tiny_pipeline import ROUNDING, TABLE, WIDTH, edited_json

LAYER = 1
BOUNDARY = 1 << 32


def move_records(cache, shift):
    """The payload's hash goes stale, so a reader that checked it would refuse the table."""
    folder = cache / TABLE / f"layer_{LAYER:02}"
    records = (folder / "payload.bin").read_bytes()[ALIGNMENT:]
    with open(folder / "payload.bin", "r+b") as payload:
        payload.truncate(ALIGNMENT)
        payload.seek(ALIGNMENT + shift)
        payload.write(records)
    with np.load(folder / "control.npz") as archive:
        arrays = dict(archive)  # written in the order of their hash
    arrays["other_offset"][arrays["other_rank"] > 0] += np.uint64(shift)
    np.savez(folder / "control.npz", **arrays)
    with edited_json(folder / "manifest.json") as manifest:
        manifest["payload_bytes"] += shift
        manifest["budget"] += shift
        manifest["control_arrays_sha256"] = sha256(b"".join(map(bytes, arrays.values())))
    with edited_json(cache / "configs" / f"{TABLE}.json") as config:
        config["manifests"][LAYER]["sha256"] = sha256((folder / "manifest.json").read_bytes())


def bytes_read():
    """By this process, and the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


def test_records_past_4_gib_answer_and_the_rest_is_not_read(pipeline, build, cache, tmp_path):
    reader = pipeline.table.layers[LAYER]
    inputs = pipeline.activations(LAYER)["x"]
    expected = reader.lookup(inputs)
    # The first record straddles the boundary, and all the others lie past it.
    move_records(cache, BOUNDARY - 2 * ALIGNMENT)
    inputs.tofile(tmp_path / "inputs")

    before = bytes_read()
    command = [build / "tests" / "tools" / "lookup_rows", cache, str(LAYER)]
    with (
        open(tmp_path / "inputs") as rows,
        subprocess.Popen(command, stdin=rows, stdout=subprocess.PIPE) as driver,
    ):
        output = driver.stdout.read()
        _, status, usage = os.wait4(driver.pid, 0)
    assert status == 0
    assert bytes_read() - before < BOUNDARY // 16
    assert usage.ru_maxrss * 1024 < BOUNDARY

    answers = np.frombuffer(output, np.float32).reshape(len(inputs), 1 + WIDTH)
    clear = expected.margin > ROUNDING
    assert expected.hit[clear].mean() >= 0.05
    assert np.array_equal(answers[clear, 0], expected.hit[clear])
    assert abs(answers[clear, 1:] - np.nan_to_num(expected.outputs[clear])).max() <= 1e-5
