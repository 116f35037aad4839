"""Where the compiled programs and libraries are, and the commands that pip installs for them."""

import os
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def native_path(name: str) -> Path:
    """In a wheel they lie within the package. In a checkout they are where `make` left them."""
    checkout = PACKAGE.parents[1] / os.environ.get("MLP_CACHE_BUILD", "build")
    for folder in PACKAGE / "native", checkout:
        if (folder / name).exists():
            return folder / name
    raise ImportError(f"{PACKAGE}: has no {name}; run `make`, or install the package again")


def main() -> None:
    """Becomes the program of the same name as the command."""
    program = native_path(f"bin/{Path(sys.argv[0]).name}")
    # Python ignores this signal, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
