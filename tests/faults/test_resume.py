"""What --resume keeps, redoes and refuses."""

import json
import shutil

import pytest
from engine_support import edit_json
from scenes import FIT, PACK, calls_in, contents, slow
from tiny_models import make_llama

UNITS = {
    "collect": "units/fit_to_test",
    "fit": "units/layer_01",
    "pack": "units/layer_01",
    "search": "units/search_*[0-9]",
    "build": "fit.mlpc-partial/*/units/layer_00",
    "groups": "units/layer_02",
    "distill": "checkpoint.safetensors",
}


@pytest.fixture(scope="module")
def other_model(stock, tmp_path_factory):
    model = make_llama(hidden_size=384, intermediate_size=128)
    model.model.layers[1].mlp.down_proj.weight.data[3, 5] *= 2
    folder = tmp_path_factory.mktemp("other")
    model.save_pretrained(folder)
    return folder


def cut_to_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])


@pytest.mark.parametrize(
    "job", ["fit", "distill", *slow("collect", "pack", "search", "build", "groups")]
)
def test_finished_units_are_not_done_again(scene_of, job):
    scene = scene_of(job)
    whole = scene.count("write")
    scene.stop_after(UNITS[job])
    done = scene.run("write 0 fail", "--resume")
    assert "going on from" in done.stderr
    assert contents(scene.output) == scene.after
    # Those of collect are the copies of its chunks.
    assert job == "collect" or calls_in(done) < whole


def test_collect_runs_only_the_documents_that_are_left(scene_of):
    scene = scene_of("collect")
    scene.stop_after("rows.safetensors", first_rename=scene.count("rename") - 2)
    done = scene.assert_resumes("after the last document")
    assert "going on from" in done.stderr and "collect [" not in done.stderr
    assert done.stdout == scene.report


@pytest.mark.slow
@pytest.mark.parametrize(
    "job, damaged",
    [
        ("collect", "units/fit_to_test"),
        ("collect", "unfinished/job"),
        ("fit", "units/layer_00"),
        ("fit", "new/layer_01.safetensors"),
        ("pack", "new/cache_32kib/*00/control.npz"),
        ("distill", "checkpoint.safetensors"),
    ],
)
def test_a_checkpoint_cut_to_half_is_named_and_redone(scene_of, job, damaged):
    scene = scene_of(job)
    scene.stop_after(UNITS[job])
    [path] = scene.folder.glob(f"**/{damaged}")
    cut_to_half(path)
    assert f"{path}: is damaged" in scene.assert_resumes(damaged).stderr


@pytest.mark.slow
def test_rows_cut_to_half_are_named_and_collected_again(scene_of):
    scene = scene_of("collect")
    scene.stop_after("rows.safetensors")
    [path] = scene.folder.glob("**/layer_01.h5")
    cut_to_half(path)
    assert f"{path}: is damaged" in scene.assert_resumes("rows").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "job, change",
    [
        ("collect", ["--max-new-tokens", 5]),
        ("collect", ["--layers", "1"]),
        ("collect", ["--temperature", 1]),
        ("collect", ["--limit", 300]),
        ("collect", ["-m"]),
        ("fit", ["--seed", 7]),
        ("fit", ["--rank", 3]),
        ("pack", ["--tau", 0.04]),
        ("build", ["--tau", 0.04]),
        ("build", ["-m"]),
        ("groups", ["-m"]),
        ("distill", ["--steps", 4]),
        ("distill", ["-m"]),
    ],
)
def test_a_changed_flag_or_model_is_refused_and_loses_nothing(scene_of, other_model, job, change):
    scene = scene_of(job)
    change = [*change, other_model] if change == ["-m"] else change
    scene.stop_after(UNITS[job])
    # That scene's cache has a table already, which objects first.
    begun, finished = ["built from"] * 2 if job == "groups" else ["begun with", "finished with"]
    done = scene.run("file 0 fail", "--resume", *change)
    assert done.returncode == 2 and f"was {begun} another model" in done.stderr
    assert "going on from" in scene.assert_resumes(change).stderr

    done = scene.run("file 0 fail", "--resume", *change)
    assert done.returncode == 2 and f"was {finished} another model" in done.stderr
    assert "is finished already" in scene.assert_resumes(change).stderr


@pytest.mark.slow
@pytest.mark.parametrize("job", ["collect", "fit", "pack"])
def test_changed_input_is_refused(cli, stock, scene_of, tmp_path, job):
    others = {stock.documents: tmp_path / "fewer.jsonl"}
    others |= {stock.capture: tmp_path / "capture", stock.fit: tmp_path / "fit"}
    others[stock.documents].write_text(stock.documents.read_text().split("\n", 1)[1])
    workload = [others.get(word, word) for word in stock.workload]
    cli("build", *workload, *FIT, "--keep", tmp_path, "-o", tmp_path / "cache")
    scene = scene_of(job)
    scene.stop_after(UNITS[job])
    changed = [others.get(word, word) for word in scene.arguments]
    assert "other input" in cli.refusal(*changed, "--resume")


def test_the_same_weights_with_another_config_are_another_model(cli, stock, tmp_path):
    model = shutil.copytree(stock.model, tmp_path / "model")
    command = ["collect", *stock.workload, "-m", model, "-o", stock.capture, "--resume"]
    assert "is finished already" in cli(*command).stderr
    edit_json(model / "config.json", rms_norm_eps=0.1)
    assert "another model" in cli.refusal(*command)


@pytest.mark.slow
def test_a_damaged_stage_of_a_build_is_made_again(scene_of):
    scene = scene_of("build")
    scene.stop_after(UNITS["build"])
    cut_to_half(scene.folder / "output.work/capture/layer_02.h5")
    scene.assert_resumes("damaged capture")


@pytest.mark.slow
def test_a_forced_repair_goes_on(scene_of):
    scene = scene_of("pack")
    scene.reset()
    scene.run("file 0 fail")
    damaged = shutil.copytree(scene.output, scene.folder.parent / "damaged")
    cut_to_half(damaged / "cache_32kib/layer_00/control.npz")
    scene.earlier = damaged
    scene.arguments.append("--force")
    scene.stop_after("units/layer_00")
    scene.arguments.remove("--force")
    scene.assert_resumes("repair")


@pytest.mark.slow
def test_a_rerun_without_the_flag_goes_on_too_but_force_starts_again(scene_of):
    scene = scene_of("fit")
    for flags, goes_on in [([], True), (["--force"], False)]:
        scene.stop_after(UNITS["fit"])
        assert ("going on from" in scene.run("file 0 fail", *flags).stderr) == goes_on
        assert contents(scene.output) == scene.after


@pytest.mark.slow
def test_a_replacement_goes_on_without_force_again(scene_of):
    scene = scene_of("refit")
    scene.stop_after(UNITS["fit"])
    scene.arguments.remove("--force")
    assert "going on from" in scene.assert_resumes("replacement").stderr


@pytest.mark.parametrize("job", ["collect", "fit", *slow("pack")])
def test_a_finished_output_gives_its_report_again(cli, scene_of, job):
    scene = scene_of(job)
    scene.reset()
    command = [*scene.arguments, "--resume"]
    if job == "pack":
        command[command.index("--alpha") : command.index("-o")] = ["--no-certificate"]
    first = cli.json(*command)
    assert cli.json(*command) == first


def test_build_takes_the_table_that_the_stages_made_for_its_own(cli, stock, tmp_path):
    cache = shutil.copytree(stock.cache, tmp_path / "cache")
    flags = [*stock.workload, *FIT, *PACK, "--table", "old", "-o", cache, "--resume"]
    report = cli.json("build", *flags)
    assert report["ok"] and report["pack"]["table"] == "old"
    assert contents(cache) == contents(stock.cache)


@pytest.mark.slow
def test_a_sweep_keeps_its_measured_settings(cli, stock, scene_of, tmp_path):
    scene = scene_of("fit")
    scene.arguments = ["sweep", stock.fit, "--tau", 0.05, "--budget", "16KiB", "-o", scene.output]
    scene.reset()
    assert scene.run("rename 5 kill").returncode < 0
    assert len(list(scene.folder.glob("**/units/setting_*_1"))) >= 2
    done = cli(*scene.arguments, "--resume", "--json")
    assert "going on from" in done.stderr
    assert len(json.loads(done.stdout)["settings"]) == 6
    assert cli.json(*scene.arguments, "--resume") == json.loads(done.stdout)
    assert "other flags" in cli.refusal(*scene.arguments, "--resume", "--max-kl", 1)


@pytest.mark.slow
def test_work_that_was_not_forced_replaces_nothing_that_came_later(cli, stock, scene_of, tmp_path):
    scene = scene_of("fit")
    scene.stop_after(UNITS["fit"])
    cli("fit", stock.capture, *FIT, "--seed", 1, "-o", tmp_path / "other")
    shutil.copytree(tmp_path / "other", scene.output)
    assert "give those, or --force" in scene.run("file 0 fail", "--resume").stderr
    assert contents(scene.output) == contents(tmp_path / "other")


def test_a_conversion_keeps_its_answers_and_finds_a_changed_bit(scene_of):
    scene = scene_of("distill")
    scene.stop_after(UNITS["distill"])
    [path] = scene.folder.glob(f"**/{UNITS['distill']}")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    said = scene.assert_resumes("one bit").stderr
    assert f"{path}: is damaged" in said and "answer [" not in said


def test_a_fit_for_another_budget_is_other_input(cli, stock, tmp_path):
    pack = ["pack", tmp_path / "fit", "--no-certificate", "-o", tmp_path / "cache", "--resume"]
    fit = ["fit", stock.capture, "--layers", 1]
    cli(*fit, "-o", tmp_path / "fit")
    cli(*pack)
    cli(*fit, "--budget", "8KiB", "-o", tmp_path / "fit", "--force")
    assert "other input" in cli.refusal(*pack)


def test_a_tables_defaults_belong_to_its_job(cli, stock, tmp_path):
    command = ["collect", *stock.workload, "--raw", "-o", tmp_path / "capture", "--resume"]
    cli(*command, "--max-new-tokens", 0)
    assert "other flags" in cli.refusal(*command, "--max-new-tokens", 9)


def test_naming_the_model_certifies_a_table_that_lacked_it(cli, stock, tmp_path):
    model = shutil.copytree(stock.model, tmp_path / "model")
    cli("collect", *stock.workload, "-m", model, "--layers", 1, "-o", tmp_path / "capture")
    cli("fit", tmp_path / "capture", *FIT, "-o", tmp_path / "fit")
    moved = model.rename(tmp_path / "moved")
    pack = ["pack", tmp_path / "fit", "--tau", 1, "-o", tmp_path / "cache", "--resume"]
    assert not cli.json(*pack)["certificate"]["certified"]
    assert cli.json(*pack, "-m", moved, "--force")["certificate"]["certified"]


@pytest.mark.slow
@pytest.mark.parametrize("job, slip", [("pack", ["--budget", "1B"]), ("distill", ["--limit", 1])])
def test_a_refused_job_leaves_anothers_work_alone(scene_of, job, slip):
    scene = scene_of(job)
    scene.stop_after(UNITS[job])
    assert scene.run("file 0 fail", *slip).returncode == 2
    assert "going on from" in scene.assert_resumes(slip).stderr
