"""`roadrisk test` for a geo-context run: place and word the objects of frames that it has not seen."""

from pathlib import Path

from roadrisk.alerts.data.partition import seen_groups
from roadrisk.alerts.data.source import ObjectSource
from roadrisk.alerts.scoring import load_finder, publish, read, score
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import begin
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules import checkpoints


def evaluate(run: RunFolder, config: Config, source: ObjectSource, out: Path, wandb: Mode) -> None:
    data = read(source)
    modules = [checkpoints.load(path) for path in run.best_checkpoints()]
    seen = [seen_groups(data.frames, set(module.card["seen"])) for module in modules]
    if (known := sum(all(frame.group in groups for groups in seen) for frame in data.frames)) == len(data.frames):
        raise UserError(f"{run.path} was trained or validated on all of these frames' groups. Give other data.")
    if known:
        data.notes.append(f"{known} frames of groups that the model was trained or validated on are left out.")
    finder = load_finder(config, source, modules[0])
    with begin(config, out, wandb, data.notes, run) as outcome:
        for fold, (module, groups) in enumerate(zip(modules, seen, strict=True), 1):
            if frames := [frame for frame in data.frames if frame.group not in groups]:
                score(outcome, fold, module, {"test": frames})
        publish(outcome, data, finder)
