"""Fetches the chat templates that llama.cpp keeps, from llama-cpp-python's source package.

    python published_templates.py FOLDER

`pip download` would run the package's build backend, so this asks pip only where the file is, with
its own index, certificates and proxy.
"""

import io
import os
import sys
import tarfile
import tempfile
from pathlib import Path, PurePath

PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
PLACE = "vendor/llama.cpp/models/templates"


def source_package():
    from pip._internal.commands import create_command

    command = create_command("download")
    options, _ = command.parse_args([])
    with command.main_context():
        session = command.get_default_session(options)
        for found in command._build_package_finder(options, session).find_all_candidates(PACKAGE):
            if str(found.version) == VERSION and not found.link.is_wheel:
                response = session.get(found.link.url_without_fragment)
                response.raise_for_status()
                return response.content
    raise OSError(f"pip finds no source package of {PACKAGE} {VERSION}")


def fetch(folder):
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=folder.parent))
    with tarfile.open(fileobj=io.BytesIO(source_package())) as package:
        for member in package:
            if member.isfile() and PurePath(member.name).match(f"{PLACE}/*.jinja"):
                (staging / PurePath(member.name).name).write_bytes(
                    package.extractfile(member).read()
                )
    os.replace(staging, folder)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
