"""What an unfinished `predict` keeps of each video, so that the same command can go on from there."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.cache import stamps_of
from roadrisk.experiments.run_folder import RUNS, RunFolder
from roadrisk.inference.video.finding import PROGRESS
from roadrisk.inference.video.scores import Alert
from roadrisk.inference.video.single_pass import Footage

FOUND = ("seconds", "recorded_s", "remarks", "copies")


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
        for path in [
            *(self.out / name for name in stale),
            *self.out.glob("*.partial.*"),
            *self.out.glob("*/.*.partial"),
        ]:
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
