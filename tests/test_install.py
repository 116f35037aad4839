"""What `make install` and a wheel give, used from outside the checkout."""

import os
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
import torch
from engine_support import load_oracle
from tiny_pipeline import ROUNDING, WIDTH

ROOT = Path(__file__).resolve().parent.parent
OUTSIDE_MAKE = os.environ | {"MAKEFLAGS": ""}

pytestmark = pytest.mark.slow


def output_of(*command, text=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=text, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    places = [f"BUILD={os.path.relpath(build, ROOT)}", f"DESTDIR={stage}", "PREFIX=/a prefix"]
    output_of("make", "-C", ROOT, *places, "install", env=OUTSIDE_MAKE)
    return (stage / "a prefix").rename(stage / "moved")


def assert_stands_alone(cli, pipeline, program):
    installed = type(cli)(program, cli.environment)
    for command in ["collect", "fit", "pack"]:
        assert installed(command, "--help").stdout.startswith(f"Usage: mlp-cache {command}")
    replay = ["verify", "--cache", pipeline.cache, "--replay", pipeline.capture]
    assert installed.json(*replay) == cli.json(*replay)
    assert "does not exist" in installed.refusal("verify", "--cache", "absent")


def test_the_programs_stand_alone(cli, pipeline, prefix):
    assert_stands_alone(cli, pipeline, prefix / "bin/mlp-cache")


def test_both_libraries_export_the_released_interface_and_nothing_else(prefix):
    header = (prefix / "include/mlp_cache.h").read_text()
    declared = set(re.findall(r"MLPC_API [^(;]*\b(mlpc_\w+)\(", header))
    released = ROOT / "tests/released_api.txt"
    output_of("cc", "-fsyntax-only", "-Werror", "-I", prefix / "include", "-xc", released)
    assert declared == set(re.findall(r"\b(mlpc_\w+)\(", released.read_text()))
    for name, kind in ("libmlpcache.so", "--dynamic"), ("libmlpcache.a", "--extern-only"):
        listed = output_of("nm", kind, "--defined-only", prefix / "lib" / name)
        assert set(re.findall(r"^\w+ \w (\S+)", listed, re.MULTILINE)) == declared
    needed = output_of("ldd", prefix / "lib/libmlpcache.so").replace(str(prefix), "")
    assert not re.search("hdf5|curl|blas|lapack|omp", needed)


@pytest.mark.parametrize("is_static", [False, True])
def test_the_example_embeds_the_library(pipeline, prefix, tmp_path, is_static):
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    asked = ["--cflags", "--libs", *["--static"] * is_static, "mlpcache"]
    flags = shlex.split(output_of("pkg-config", *asked, env=env))
    if is_static:
        flags[flags.index("-lmlpcache")] = "-l:libmlpcache.a"
    else:
        flags.append(f"-Wl,-rpath,{prefix}/lib")
    source, program = prefix / "share/mlp-cache/examples/embed.c", tmp_path / "embed"
    output_of("cc", "-std=c11", "-Wpedantic", "-Werror", source, *flags, "-lm", "-o", program)

    mlp = load_oracle(pipeline.model).model.layers[1].mlp.requires_grad_(False)
    torch.cat([weights.flatten() for weights in mlp.parameters()]).numpy().tofile(tmp_path / "mlp")
    inputs = pipeline.activations(1)["x"][:1000].astype(np.float32)
    arguments = [pipeline.cache, 1, mlp.intermediate_size, tmp_path / "mlp"]
    answers = output_of(program, *arguments, input=inputs.tobytes(), text=False)
    table = pipeline.table.layers[1].lookup(inputs)
    hit = table.hit & (np.arange(len(inputs)) > 0)
    expected = np.where(hit[:, None], table.outputs, mlp(torch.tensor(inputs)).numpy())
    wrong = abs(np.frombuffer(answers, np.float32).reshape(-1, WIDTH) - expected).max(1) > 1e-4
    assert not wrong[table.margin > ROUNDING].any() and 0.1 < hit.mean() < 0.9


def commands_of(cli):
    return re.findall(r"^  (\w+) ", cli("--help").stdout, re.MULTILINE)


def flags_of(cli, command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", cli(command, "--help").stdout, re.MULTILINE)


def test_each_command_has_a_man_page_with_its_flags(cli, prefix):
    pages = prefix / "share/man/man1"
    assert re.findall(r"^\.B (\w+)", (pages / "mlp-cache.1").read_text(), re.M) == commands_of(cli)
    for command in commands_of(cli):
        page = (pages / f"mlp-cache-{command}.1").read_text().replace("\\-", "-")
        assert re.findall(r"^\.B (?:-\w, )?(--[\w-]+)", page, re.M) == flags_of(cli, command)


def test_the_shell_completes_commands_flags_and_choices(cli, prefix):
    def complete(line):
        script = (
            'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mlp_cache; '
            'echo "${COMPREPLY[@]}"'
        )
        name = line.split()[0]
        file = prefix / "share/bash-completion/completions" / name
        env = cli.environment | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
        return output_of("bash", "-c", script, file, *line.split(" "), env=env).split()

    assert complete("mlp-cache ") == commands_of(cli)
    assert complete("mlp-cache se") == ["serve"]
    assert complete("mlp-cache run --") == flags_of(cli, "run")
    assert complete("mlp-cache-fit --reg") == ["--regions"]
    assert complete("mlp-cache run --weights ") == ["bf16", "int8", "int6", "int5", "int4"]
    assert complete("mlp-cache run --cache ") == []  # left to file names


def test_a_wheel_carries_the_command_the_package_and_their_libraries(cli, pipeline, tmp_path):
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    output_of(*pip, "wheel", ROOT, "--wheel-dir", tmp_path, env=OUTSIDE_MAKE)
    [wheel] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    output_of(*pip, "--python", python, "install", "--no-index", wheel)
    assert_stands_alone(cli, pipeline, tmp_path / "env/bin/mlp-cache")
    assert (tmp_path / "env/share/mlp-cache/workflow/Snakefile").exists()

    [site] = tmp_path.glob("env/lib/*/site-packages")
    for file in site.glob("mlp_cache/native/*/*"):
        outside = re.findall(r"(lib[\w+]+)\S* => (?!\S*site-packages)", output_of("ldd", file))
        system = {"libc", "libm", "libz", "libresolv", "libgcc_s", "libstdc++"}
        assert "cuda" in file.name or set(outside) <= system

    script = (
        "import sys, torch, transformers, mlp_cache\n"
        "model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])\n"
        "with mlp_cache.attach(model, sys.argv[2]) as handle:\n"
        f"    model(torch.tensor([{pipeline.prompts[0] * 2}]))\n"
        "print(handle.stats()['combined']['hits'], mlp_cache.__file__)"
    )
    env = cli.environment | {"PYTHONPATH": str(site)}  # this interpreter has PyTorch
    arguments = ["-c", script, pipeline.model, pipeline.cache]
    hits, place = output_of(sys.executable, *arguments, env=env, cwd=tmp_path).split()
    assert int(hits) > 0 and place.startswith(str(site))


def test_a_build_that_lacks_a_library_names_its_package(tmp_path):
    query = tmp_path / "dpkg-query"
    query.write_text("#!/bin/sh\necho installed gcc\n")
    query.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PKG_CONFIG_LIBDIR": str(tmp_path)}
    command = ["make", "-C", ROOT, f"BUILD={tmp_path}/build", "wheel-files"]
    done = subprocess.run(command, capture_output=True, text=True, env=OUTSIDE_MAKE | env)
    assert done.returncode != 0 and "libmicrohttpd-dev" in done.stderr
