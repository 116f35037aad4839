"""Whole commands on the CUDA backend's stand-in, against the same on the CPU."""

import json
import subprocess

import pytest
from engine_support import id_lines
from tiny_pipeline import FIT_FLAGS, PACK_FLAGS, hashes

CUDA = ["--device", "cuda"]
POINT = 0.01


@pytest.fixture
def counted(gpu, tmp_path):
    """A command's report, and what the stand-in counted."""

    def counted(*arguments, env=None, **options):
        path = tmp_path / "counts.json"
        report = gpu.json(
            *arguments, *CUDA, env={"STAND_IN_REPORT": str(path)} | (env or {}), **options
        )
        return report, json.loads(path.read_text())

    return counted


@pytest.mark.slow
def test_build_and_run_give_the_cpus_hit_rate(cli, gpu, pipeline, tmp_path):
    """Rounding in `collect` sends k-means another way, as another seed does. With two regions that
    moves the CPU's own rate by 0.3 points; with 24 it moves it by two."""

    def rates(program, *device):
        cache = tmp_path / f"cache{len(device)}"
        recipe = ["--regions", 2, "--tau", 0.05, "--budget", "1MiB", "--violation-target", 0.15]
        built = program.json("build", *pipeline.collect_flags, *recipe, *device, "-o", cache)
        prompts = id_lines(pipeline.unseen_prompts(100))
        ran = program.json("run", "--cache", cache, "-f", "-", *device, input=prompts)
        return [report["hit_rate"]["combined"] for report in (built["verify"], ran)]

    theirs = rates(cli)
    assert all(0.3 < rate < 0.7 for rate in theirs)
    assert rates(gpu, *CUDA) == pytest.approx(theirs, abs=POINT)


@pytest.mark.parametrize("documents", [8, pytest.param(40, marks=pytest.mark.slow)])
def test_verify_and_audits_give_the_cpus_figures(cli, gpu, pipeline, documents):
    prompts = id_lines(pipeline.unseen_prompts(documents))
    flags = ["--cache", pipeline.cache, "-f", "-"]
    ours, theirs = (
        gpu.json("verify", *flags, *CUDA, input=prompts),
        cli.json("verify", *flags, input=prompts),
    )
    assert ours["hit_rate"] == pytest.approx(theirs["hit_rate"], abs=POINT)
    assert ours["violation_rate"] == pytest.approx(theirs["violation_rate"], abs=2 * POINT)
    assert ours["kl"] == pytest.approx(theirs["kl"], rel=0.15)
    plain = gpu.json("run", *flags, *CUDA, input=prompts)
    audited = gpu.json("run", *flags, *CUDA, "--audit", 0.5, input=prompts)
    assert audited["audit"]["audited"] > 0
    assert (audited["results"], audited["hit_rate"]) == (plain["results"], plain["hit_rate"])


def test_a_decoded_token_is_one_graph_with_no_trip_between_layers(counted, pipeline):
    def decode(tokens):
        flags = [
            "--cache",
            pipeline.cache,
            "-f",
            "-",
            "--max-new-tokens",
            tokens,
            "--max-tokens",
            200,
        ]
        report, counts = counted("run", *flags, input=id_lines(pipeline.prompts[:1]))
        assert len(report["results"][0]["ids"]) == tokens and report["hit_rate"]["generated"] > 0
        return counts

    short, long = decode(10), decode(30)
    assert long["launches"] == short["launches"]
    assert long["graph_launches"] - short["graph_launches"] == 20
    assert long["downloads"] - short["downloads"] == 20 * len(["logits", "hits", "bytes read"])


def test_bench_names_the_gpu(gpu, pipeline):
    flags = ["--cache", pipeline.cache, "-f", "-", "--rounds", 1, *CUDA]
    report = gpu.json("bench", *flags, input=id_lines(pipeline.prompts[:2]))
    assert report["device"] == "Host stand-in" and report["cached"]["hit_rate"]["combined"] > 0


@pytest.mark.parametrize("layers", ["1", pytest.param("all", marks=pytest.mark.slow)])
def test_a_fit_gives_the_cpus_hit_rate_with_rows_held_or_streamed(
    cli, counted, pipeline, tmp_path, layers
):
    flags = [pipeline.capture, *FIT_FLAGS, "--layers", layers]

    def rate(cache):
        return cli.json("verify", "--cache", cache, "--replay", pipeline.capture)["hit_rate"]

    def fit(name, **env):
        _, counts = counted("fit", *flags, "-o", tmp_path / name, env=env)
        cli("pack", tmp_path / name, *PACK_FLAGS, "-o", tmp_path / f"{name}.cache")
        assert rate(tmp_path / f"{name}.cache") == pytest.approx(theirs, abs=POINT)
        return counts

    cli("fit", *flags, "-o", tmp_path / "cpu")
    cli("pack", tmp_path / "cpu", *PACK_FLAGS, "-o", tmp_path / "cpu.cache")
    theirs = rate(tmp_path / "cpu.cache")
    roomy, tight = fit("roomy"), fit("tight", STAND_IN_MEMORY=str(2000 << 10))
    assert tight["peak_bytes"] < roomy["peak_bytes"]
    assert tight["uploaded_bytes"] > roomy["uploaded_bytes"]
    fit("singular", STAND_IN_SINGULAR="1")
    assert fit("refused", STAND_IN_MOST_BATCH="3")["refusals"] > 0 == roomy["refusals"]


@pytest.mark.parametrize("step", [300, pytest.param(100, marks=pytest.mark.slow)])
def test_any_memory_gives_the_same_answer_or_a_clear_error(cli, gpu, pipeline, tmp_path, step):
    """The table is larger than the one that checks a device's lookups."""
    cli("fit", pipeline.capture, "--regions", 100, "--rank", 40, "-o", tmp_path / "fit")
    cli("pack", tmp_path / "fit", "--tau", 0.02, "--violation-target", 1, "-o", tmp_path / "cache")
    command = [gpu.path, "run", "--cache", tmp_path / "cache", "-f", "-", "--json", *CUDA]
    answers, mapped, refused = set(), set(), 0
    for kibibytes in range(300, 3000, step):
        env = {"STAND_IN_MEMORY": str(kibibytes << 10), "STAND_IN_REPORT": str(tmp_path / "counts")}
        options = {"input": id_lines(pipeline.prompts[:1]), "env": gpu.environment | env}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode == 0:
            answers.add(
                json.dumps([json.loads(done.stdout)[key] for key in ("results", "hit_rate")])
            )
            mapped.add(json.loads((tmp_path / "counts").read_text())["mapped_bytes"])
        else:
            assert done.returncode == 3 and "GPU memory" in done.stderr, done.stderr
            refused += 1
    assert len(answers) == 1 and refused > 0
    assert len(mapped) > 1, "the table should move to host memory before a run is refused"


def test_a_failure_in_mid_run_is_reported_and_leaves_no_fit(gpu, pipeline, tmp_path):
    fit = ["fit", pipeline.capture, *FIT_FLAGS, "--layers", 1, "--max-rows", 2000, *CUDA, "-o"]
    failing = {"STAND_IN_FAILING": "cublasStrsm", "STAND_IN_SUCCESSES": "20"}
    assert "cublasStrsm failed" in gpu.refusal(*fit, tmp_path / "fit", env=failing, status=3)
    assert not (tmp_path / "fit").exists()
    gpu(*fit, tmp_path / "fit")
    gpu(*fit, tmp_path / "unbroken")
    assert hashes(tmp_path / "fit") == hashes(tmp_path / "unbroken")
