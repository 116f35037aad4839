"""How pip builds the package: hatchling around `make`, and then auditwheel, which copies the
libraries that the programs need into the wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import (  # noqa: F401 (pip looks for these hooks here)
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# They are a gigabyte, and come with PyTorch or with the CUDA toolkit.
CUDA_LIBRARIES = ["libcudart.so*", "libcublas*.so*", "libcusolver.so*"]


def make(*arguments: str) -> None:
    if shutil.which("make") is None:
        sys.exit("mlp-cache is built from C; on Debian or Ubuntu, run: apt-get install make")
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    build = f"BUILD={os.environ.get('MLP_CACHE_BUILD', 'build')}"
    if subprocess.run(["make", "--silent", jobs, build, *arguments]).returncode != 0:
        sys.exit("mlp-cache could not be built; the lines above say why")


class NativeFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            make("all")
            return
        self._staging = tempfile.TemporaryDirectory()
        make("wheel-files", f"DESTDIR={self._staging.name}")
        build_data["force_include"][self._staging.name] = "mlp_cache/native"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as work:
        plain = Path(work, hatchling.build.build_wheel(work, config_settings, metadata_directory))
        excluded = [f"--exclude={pattern}" for pattern in CUDA_LIBRARIES]
        command = [sys.executable, "-m", "auditwheel", "repair", "--only-plat", *excluded]
        # An environment that is not activated has its patchelf off the path.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        whole = Path(work, "whole")
        subprocess.run(
            [*command, "--wheel-dir", whole, plain], env=os.environ | {"PATH": path}, check=True
        )
        [wheel] = whole.iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
