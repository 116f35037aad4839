"""The set-up scripts. Stand-ins take the place of the package managers, so nothing is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
TOOLS = ["cmp", "cp", "env", "grep", "ls", "mkdir", "rm", "sed", "tr"]
LINT_PACKAGES = ["clang-format", "clang-tidy", "shellcheck"]


class Machine:
    """A PATH with a few real tools, and stand-ins that log how they were called."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        for tool in TOOLS:
            (folder / "bin" / tool).symlink_to(shutil.which(tool))

    def provide(self, name, body=""):
        path = self.folder / "bin" / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >> log\n{body}\n')
        path.chmod(0o755)

    def be_debian(self, installed, user=0, apt=""):
        lines = "".join(f"installed {name}\n" for name in installed)
        self.provide("dpkg-query", f"echo '{lines}config-files shellcheck'")
        self.provide("id", f"echo {user}")
        self.provide("apt-get", apt)

    def run(self, script, *arguments):
        (self.folder / "log").write_text("")
        return subprocess.run(
            [SCRIPTS / script, *arguments],
            env={"PATH": str(self.folder / "bin")},
            cwd=self.folder,
            capture_output=True,
            text=True,
        )

    def calls(self, name):
        lines = (self.folder / "log").read_text().splitlines()
        return [line for line in lines if line.startswith(name) and "--simulate" not in line]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_deps_is_silent_when_nothing_is_missing(machine):
    machine.be_debian(LINT_PACKAGES)
    result = machine.run("deps.sh", "lint")
    assert (result.returncode, result.stderr, machine.calls("apt-get")) == (0, "", [])


def test_deps_installs_only_what_is_missing(machine):
    machine.be_debian(LINT_PACKAGES[:1])
    result = machine.run("deps.sh", "lint")
    assert result.returncode == 0
    assert result.stderr == "deps: installing the missing packages: clang-tidy shellcheck\n"
    (call,) = machine.calls("apt-get")
    assert call.endswith("--no-remove clang-tidy shellcheck")


@pytest.mark.parametrize("installed", [[], ["libcurl4-gnutls-dev"]])
def test_deps_accepts_any_libcurl(machine, installed):
    machine.be_debian(installed)
    machine.run("deps.sh", "build", "test")
    (call,) = machine.calls("apt-get")
    assert ("libcurl4-openssl-dev" in call) == (not installed)
    assert "libcmocka-dev" in call


def test_deps_updates_absent_lists(machine):
    machine.be_debian([], apt='case "$*" in *update) : > lists ;; *) [ -f lists ] ;; esac')
    assert machine.run("deps.sh", "lint").returncode == 0
    assert [call.split()[-1] for call in machine.calls("apt-get")] == ["update", "shellcheck"]


def test_deps_needs_sudo_when_not_root(machine):
    machine.be_debian([], user=1000)
    result = machine.run("deps.sh", "lint")
    assert result.returncode == 1 and "as root, run" in result.stderr
    machine.provide("sudo", '"$@"')
    assert machine.run("deps.sh", "lint").returncode == 0
    assert len(machine.calls("sudo")) == len(machine.calls("apt-get")) == 1


def test_deps_fails_when_apt_does(machine):
    machine.be_debian([], apt="exit 100")
    assert machine.run("deps.sh", "lint").returncode == 1


def test_deps_names_the_packages_on_another_system(machine):
    result = machine.run("deps.sh", "lint")
    assert result.returncode == 0 and " ".join(LINT_PACKAGES) in result.stderr
    assert machine.run("deps.sh", "lint", "typo").returncode == 2


def test_venv_installs_when_the_requirements_change_or_pip_failed(machine):
    def installs():
        result = machine.run("venv.sh", "venv", "needs.txt")
        return result.returncode, len(machine.calls("python3 -m pip install"))

    machine.provide(
        "python3",
        'case "$2 $3" in\n'
        "venv*) mkdir -p venv/bin && cp bin/python3 venv/bin/python ;;\n"
        "*install) ! grep -q broken needs.txt ;;\n"
        "esac",
    )
    needs = machine.folder / "needs.txt"
    needs.write_text("first")
    assert [installs(), installs()] == [(0, 1), (0, 0)]
    needs.write_text("broken")
    assert [installs(), installs()] == [(1, 1), (1, 1)]
    needs.write_text("first")
    assert [installs(), installs()] == [(0, 1), (0, 0)]


def test_venv_does_not_empty_a_foreign_folder(machine):
    (machine.folder / "needs.txt").write_text("")
    result = machine.run("venv.sh", ".", "needs.txt")
    assert result.returncode == 2 and "not a virtual environment" in result.stderr
