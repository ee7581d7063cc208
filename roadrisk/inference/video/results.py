"""`roadrisk predict` for video: a folder with the scores, the alerts, a page and its videos.

While it is unfinished it keeps each video's results, so that the same command can go on from there.
"""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.worker import AlertWorker
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.core.files import atomic
from roadrisk.datamodules.video.cache import stamps_of
from roadrisk.datamodules.video.decoding import Picture
from roadrisk.experiments.config import is_simulated
from roadrisk.experiments.run_folder import RUNS, RunFolder
from roadrisk.inference.video import rendering
from roadrisk.inference.video.inputs import PROGRESS
from roadrisk.inference.video.predictor import VideoPredictor
from roadrisk.inference.video.scores import Alert, Footage, Score, score_file
from roadrisk.inference.video.step import Step
from roadrisk.reports import page

FOUND = ("seconds", "recorded_s", "remarks", "copies")

CURVE_POINTS = 1500
LISTED = 10
OF_AN_ALERT = ("start_s", "end_s", "peak_risk", "text")  # What the page shows.
SAVING_SHARE = 0.02  # Of the time, at most, goes into writing the scores so far.


def job_of(run: RunFolder, options: dict[str, Any]) -> str:
    """The model, the input and the options: all that must be the same to go on."""
    paths = {"input": Path(options["input"]).expanduser().resolve(), "out": None}
    return json.dumps([list(map(stamps_of, run.best_checkpoints())), options | paths], default=str, sort_keys=True)


class Progress:
    """Each finished video has its scores in a Parquet file, and the rest in a JSON file that is written last."""

    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, RunFolder(out / PROGRESS)
        self.kept = {path: json.loads(path.read_bytes()) for path in sorted(self.folder.path.glob("*.json"))}
        self.by_source = {kept["source"]: path for path, kept in self.kept.items()}
        if self.kept:
            say(f"Going on in {out}, where {len(self.kept)} videos have been scored.")

    def restore(self, footage: Footage) -> bool:
        """Fill in a video that was scored, and has not changed since."""
        self.source = repr((footage.name, footage.path.exists() and stamps_of(footage.path)))
        if path := self.by_source.get(self.source):
            kept, footage.scores = self.kept[path], pl.read_parquet(path.with_suffix(".parquet"))
            vars(footage).update({name: kept[name] for name in FOUND}, alerts=[Alert(**a) for a in kept["alerts"]])
        return path is not None

    def new_stem(self, footage: Footage) -> str:
        return f"{len(self.kept) + 1:03d}-{re.sub(r'[^A-Za-z0-9_-]+', '-', Path(footage.name).stem)[:60]}"

    def keep(self, footage: Footage, stem: str) -> None:
        kept = self.kept[self.folder.path / f"{stem}.json"] = {name: getattr(footage, name) for name in FOUND}
        kept |= {"source": self.source, "alerts": list(map(asdict, footage.alerts))}
        self.folder.write_all({f"{stem}.parquet": footage.scores, f"{stem}.json": json.dumps(kept)})

    def finish(self, done: list[Footage]) -> None:
        """Remove the partial files, and the copies of videos that have changed or gone since."""
        wanted = {name for footage in done for name in footage.copies.values()}
        stale = {name for kept in self.kept.values() for name in kept["copies"].values()} - wanted
        unfinished = [*self.out.glob("*.partial.*"), *self.out.glob("*/.*.partial")]
        for path in [*(self.out / name for name in stale), *unfinished]:
            path.unlink(missing_ok=True)
        self.kept = {}


@contextmanager
def claim(job: str, out: Path | None, new_folder: Callable[[], Path]) -> Iterator[Progress]:
    """The folder in which that job was stopped, which is `out` or else one under runs/. Without one, a new folder."""
    made: list[Path] = []
    with ExitStack() as stack:
        for folder in [out.expanduser()] if out else sorted(RUNS.glob("*")):
            with suppress(OSError):  # No job, or one that is running.
                if (folder / PROGRESS / "job").read_text() == job:
                    stack.enter_context(FileLock(folder / PROGRESS / "lock", blocking=False))
                    break
        else:
            try:
                folder = new_folder()
                made = [path for path in (folder, *folder.parents) if not path.exists()]
                (folder / PROGRESS).mkdir(parents=True)
            except (UserError, FileExistsError) as error:
                if out and (out.expanduser() / PROGRESS).exists():
                    raise UserError(
                        f"--out {out}: holds a predict that is running, or was stopped with another model, input or "
                        "option. Give a new folder."
                    ) from error
                raise
            stack.enter_context(FileLock(folder / PROGRESS / "lock"))
            RunFolder(folder / PROGRESS).write("job", job)
        progress = Progress(folder)
        try:
            yield progress
        finally:
            if not progress.kept:
                shutil.rmtree(folder / PROGRESS)
                for empty in (*folder.iterdir(), *made):
                    with suppress(OSError):
                        empty.rmdir()


def _for_page(footage: Footage) -> dict[str, Any]:
    """A long curve is thinned to the highest score of each stretch."""
    stretch = pl.int_range(pl.len()) // -(-len(footage.scores) // CURVE_POINTS)
    step = pl.col("time_s").diff()
    points = footage.scores.with_columns(gaps=(step > 1.5 * step.min()).fill_null(False).cum_sum())
    points = points.filter((pl.int_range(pl.len()) == pl.col("risk").arg_max()).over(stretch))
    return {
        "name": footage.name,
        "seconds": footage.seconds,
        "peak": footage.scores["risk"].max(),
        "curve": points.select(pl.col("time_s", "risk", "threshold").round(3), "gaps").rows(),
        "alerts": [{key: alert.plain()[key] for key in OF_AN_ALERT} for alert in footage.alerts],
        **footage.copies,
    }


class Results:
    def __init__(self, predictor: VideoPredictor, progress: Progress, *, preview: bool, render: bool) -> None:
        self.predictor, self.progress, self.folder = predictor, progress, RunFolder(progress.out)
        self.kinds = [kind for kind, wanted in (("preview", preview), ("rendered", render)) if wanted]
        self.worker: AlertWorker | None = None
        self.done: list[Footage] = []

    def write(self, videos: list[Footage], geo: GeoOptions | None) -> None:
        """If it is interrupted, the videos that were finished keep their results, in files that are marked partial."""
        self.step = Step(self.predictor.modules, maps="rendered" in self.kinds or geo is not None)
        self.worker = AlertWorker(geo) if geo else None
        save_at = 0.0
        try:
            for footage in self.predictor.each(videos, self._one):
                self.done.append(footage)
                if len(videos) > 1:
                    count = len(self.done) + len(self.predictor.unreadable)
                    say(f"{count} of {len(videos)}: {footage.name}: {len(footage.alerts)} alerts.")
                if (now := time.monotonic()) > save_at:  # In case the process is killed.
                    self._save(".partial")
                    save_at = now + (time.monotonic() - now) / SAVING_SHARE
        finally:
            if self.worker:
                self.worker.close()
            if left := len(videos) - len(self.done) - len(self.predictor.unreadable):
                again = "Run the same command again to go on."
                self.predictor.notes.append(f"STOPPED EARLY: {left} of {len(videos)} videos were not scored. {again}")
            if self.done:
                self._publish(partial=left > 0)
            if self.done and not left:
                self.progress.finish(self.done)

    def _one(self, footage: Footage) -> None:
        if not self.progress.restore(footage):
            self._score(footage, stem := self.progress.new_stem(footage))
            self.progress.keep(footage, stem)

    def _score(self, footage: Footage, stem: str) -> None:
        files = footage.copies = {kind: f"{kind}/{stem}.mp4" for kind in self.kinds}
        with ExitStack() as stack:
            paths = {kind: stack.enter_context(atomic(self.folder.path / name)) for kind, name in files.items()}
            maps = stack.enter_context(tempfile.TemporaryFile()) if "rendered" in paths and self.step.maps else None

            def on_score(score: Score, picture: Picture) -> None:
                if maps and score.risk_map is not None:
                    rendering.store_map(maps, score.risk_map)
                if self.worker and score.alert:
                    self.worker.ask(score, picture(None), wait=True)

            with ExitStack() as first_pass:
                preview = first_pass.enter_context(rendering.Preview(paths["preview"])) if "preview" in paths else None
                score_file(self.step, footage, preview.add if preview else None, on_score)
            if self.worker and footage.alerts:
                say(f"Wording {len(footage.alerts)} alerts.")
                self.worker.finish()
            if "rendered" in paths:
                caption = "   trained on simulated data" * is_simulated(self.predictor.config["dataset"])
                rendering.render(footage, self.step.frames.rate, maps, caption, paths["rendered"])

    def _save(self, mark: str) -> list[dict[str, Any]]:
        folder = self.folder
        folder.write(f"scores{mark}.csv", pl.concat(footage.scores for footage in self.done))
        alerts = [{"video": footage.name} | alert.plain() for footage in self.done for alert in footage.alerts]
        folder.write(f"alerts{mark}.jsonl", "".join(json.dumps(alert, ensure_ascii=False) + "\n" for alert in alerts))
        return alerts

    def _publish(self, *, partial: bool) -> None:
        predictor, folder, alerts = self.predictor, self.folder, self._save(".partial" * partial)
        ranked = sorted(map(_for_page, self.done), key=lambda video: -video["peak"])
        about = {"run": predictor.run.path.resolve().name, "notes": predictor.notes, "unreadable": predictor.unreadable}
        counts = {"videos": len(ranked), "seconds": sum(f.recorded_s for f in self.done), "alerts": len(alerts)}
        folder.write("summary.json", about | counts | {"partial": partial})
        folder.write("report.html", page.render("inference/video/player.html", {}, videos=ranked, **about))

        print(f"{'peak risk':>9}{'alerts':>8}  video")
        for video in ranked[:LISTED]:
            print(f"{video['peak']:9.3f}{len(video['alerts']):8}  {video['name']}")
        print(f"{len(alerts)} alerts in {len(ranked)} videos, {counts['seconds'] / 60:.1f} minutes.")
        for note in (*predictor.notes, *(f"NOT SCORED: {name}: {why}." for name, why in predictor.unreadable.items())):
            say(note, "yellow")
        say(f"Page: {folder.path / 'report.html'}")
