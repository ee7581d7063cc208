import shutil
import subprocess
import sys

import pytest
import torch

from tests.footage import marked, save


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data.root /no/such/folder", "/no/such/folder: no such folder"),
        ("--dataset videos", "--data.root is missing"),
        ("--dataset simulated --data.root .", "the dataset is simulated"),
        ("--dataset vidoes", "Did you mean videos?"),
        ("--model.t2i_layer 2", "Did you mean --model.t2i_layers?"),
        ("--model.t2i_layers 5", "--model.t2i_layers 5: must be from 0 to 4"),
        ("--model.fusion maybe", "--model.fusion"),
        ("--model.stem resnet0", "--model.stem resnet0"),
        ("--model.text_width 24", "Add --model.text_width 16"),
        ("--model.text_model /no/model", "--model.text_model /no/model"),
        ("--model.lr_scales {gur:2}", "--model.lr_scales"),
        ("--data.size 100", "multiple of 32"),
        ("--data.val_fraction 0", "--data.val_fraction 0"),
        ("--trainer.accelerator abacus", "abacus"),
        ("--trainer.precision 64", "--trainer.precision"),
        ("--protocol loose", "--protocol"),
        ("--folds 50", "only 8 groups"),
        ("--init nowhere", "nowhere: not a run"),
        ("--trainer.limit_train_batches 0.01", "limit_train_batches"),
        ("--trainer.val_check_interval 50", "val_check_interval"),
        ("--trainer.max_epochs -1", "must be above 0"),
        ("--dataset stats19", "data for severity models"),
    ],
)
def test_a_wrong_flag_is_named_and_nothing_is_left(refused, small, tmp_path, flags, message):
    scenes = [] if "--data" in flags.split()[0] else ["--data.scenes=8"]
    assert message in refused("train", "ear", *small, *scenes, *flags.split(), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model: {lr: 1}", "names no architecture"),
        ("architecture: ear\nmodle: {}", "Did you mean model?"),
        ("architecture: ear\nmodel: {fusoin: false}", "Did you mean model.fusion?"),
        ("architecture: ear\nmodel: {lr: fast}", "model.lr"),
        ("architecture: ear\nmodel: [", "not valid YAML"),
        ("architecture: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("architecture: pathlib.Path", "not a subclass"),
        ("a: " + "[" * 5000, "nesting deeper"),
        (f"architecture: mlp\nmodel: {{lr_scales: '{'[' * 2000}'}}", "100 brackets"),
        ("architecture: MLP", "Did you mean mlp?"),
        ("architecture: mlp\ndata: {root: 2024, target: x}", "2024: no such file"),
    ],
    ids=range(11),
)
def test_a_wrong_recipe(refused, tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    assert message in refused("train", tmp_path / "mine.yaml")


@pytest.mark.parametrize(("collision", "message"), [("", "no accident"), ("1.5", "no normal driving")])
def test_a_split_with_one_class(refused, small, tmp_path, collision, message):
    root = tmp_path / "data"
    rows = [f"{save(root / f'{i}.mp4', marked(20, seed=i), 10).name},{collision}" for i in range(5)]
    (root / "manifest.csv").write_text("\n".join(["video,collision_s", *rows]))
    error = refused("train", "ear", "--data.root", root, *small, "--out", tmp_path / "run")
    assert f"the train split has one class only: {message}" in error and not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten_or_written_into(refused, small, trained):
    before = (trained / "metrics.json").read_bytes()
    assert "never overwritten" in refused("train", "ear", *small, "--out", trained)
    assert "never overwritten" in refused("test", trained, "--out", trained)
    assert "inside the run" in refused("test", trained, "--out", trained / "again")
    assert (trained / "metrics.json").read_bytes() == before


def test_options_that_the_weights_rule_out(refused, trained, scenes):
    assert "trained with 64" in refused("test", trained, "--data.size", 128)
    assert "fusion was True" in refused(
        "train", "ear", "--init", trained, "--data.root", scenes, "--model.fusion", "false"
    )


def test_a_checkpoint_cannot_run_code(refused, trained, tmp_path):
    class Payload:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    run = shutil.copytree(trained, tmp_path / "run")
    torch.save({"roadrisk": Payload()}, run / "checkpoints/best.ckpt")
    assert "not a roadrisk checkpoint" in refused("test", run)
    assert not (tmp_path / "ran").exists()


def test_help_and_data_do_not_import_torch(scenes):
    program = f"""
import sys
from roadrisk.cli.main import main
assert main(["data", "videos", "--data.root", {str(scenes)!r}, "--json", "--prepare", "--data.size=32"]) == 0
assert "torch" not in sys.modules
main(["--help"])
"""
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert '"videos": 16' in output and "usage: roadrisk" in output


@pytest.mark.parametrize(
    ("command", "flag"), [("train", "--model.t2i_layers"), ("test", "--data.text"), ("data", "--prepare")]
)
def test_each_command_has_help(cli, capsys, command, flag):
    with pytest.raises(SystemExit) as stop:
        cli(command, "--help")
    assert stop.value.code == 0 and flag in capsys.readouterr().out
