"""Writes files of documents, and reads them with tests/tools/read_documents.c."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet

# The tests' environment has the program, but is not activated.
PATH_WITH_DUCKDB = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def table(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return stream.getvalue()


def json_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def parquet(records, **options):
    stream = io.BytesIO()
    rows = pyarrow.Table.from_struct_array(pyarrow.array(records))
    pyarrow.parquet.write_table(rows, stream, **options)
    return stream.getvalue()


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


class Reader:
    """Runs the driver on some content. The name "-" sends it to standard input."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder
        self.environment = {"PATH": PATH_WITH_DUCKDB, "HOME": str(folder), "HF_HUB_OFFLINE": "1"}

    def run(self, name, content, *flags):
        data = content.encode() if isinstance(content, str) else content
        if name != "-" and data is not None:
            (self.folder / name).write_bytes(data)
        return subprocess.run(
            [self.program, name, *flags],
            input=data if name == "-" else b"",
            cwd=self.folder,
            env=os.environ | self.environment,
            capture_output=True,
            timeout=20,
        )

    def documents(self, name, content, *flags):
        result = self.run(name, content, *flags)
        assert result.returncode == 0, result.stderr.decode()
        return [json.loads(line.decode()) for line in result.stdout.splitlines()]

    def refusal(self, name, content, *flags):
        result = self.run(name, content, *flags)
        assert result.returncode == 2, result
        return result.stderr.decode().splitlines()[-1]
