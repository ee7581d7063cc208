"""One pass over a video file or a folder of frames, in constant memory."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import polars as pl

from roadrisk.core.console import with_progress
from roadrisk.datamodules.video.clock import ticks_before
from roadrisk.datamodules.video.decoding import BadVideo, Decoder, Image, Picture, measure, needs_rate, resized
from roadrisk.inference.video.scores import Alert, Score, Scorer
from roadrisk.inference.video.step import Step

AT_ONCE = {"cpu": 16, "cuda": 64}
COLUMNS = {"time_s": pl.Float64, "risk": pl.Float64, "threshold": pl.Float64, "alarm": pl.Boolean}


@dataclass
class Footage:
    """A video, and once it is scored, what was found."""

    name: str
    path: Path
    fps: float | None
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)
    alerts: list[Alert] = field(default_factory=list)
    seconds: float = 0.0
    recorded_s: float = 0.0  # Without the gaps.
    source_fps: float = 0.0
    pixel_aspect: float = 1.0
    remarks: list[str] = field(default_factory=list)
    copies: dict[str, str] = field(default_factory=dict)  # Its preview and its rendering, among the results.

    def decoder(self) -> Decoder:
        return Decoder(self.path, self.fps if needs_rate(self.path) else None, salvage=True)


def _expected_ticks(decoder: Decoder, rate: float) -> int:
    try:
        return ticks_before(measure(decoder.path, decoder.fps).seconds, rate)
    except BadVideo as error:
        if decoder.path.is_file() and decoder.path.suffix.lower() in (".mp4", ".mov") and "corrupt" in str(error):
            advice = "An MP4 that lost power before it wrote its index needs a repair tool such as untrunc"
            raise BadVideo(f"{error}. {advice}") from error
        raise


def _read_ahead(take: Callable[[], list]) -> Generator[list]:
    """Each result of `take` until an empty one, while another thread makes the next."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(take)
        while some := coming.result():
            coming = pool.submit(take)
            yield some


def score_file(
    step: Step,
    footage: Footage,
    on_frame: Callable[[Decoder, Picture], None] | None = None,
    on_score: Callable[[Score, Picture], None] | None = None,
) -> None:
    """Fill in `footage`. `on_frame` gets each frame as it is decoded, and `on_score` each score."""
    decoder, spec, scorer, rows = footage.decoder(), step.frames, Scorer(step), list[tuple]()
    columns = COLUMNS | ({"ttc_s": pl.Float64} if step.gives_ttc else {})

    def ticks() -> Iterator[tuple[float, Image, Picture]]:
        for times_s, picture in decoder.timed(spec.rate):
            once = cache(picture)
            if on_frame:
                on_frame(decoder, once)
            yield from ((time_s, resized(once(None), spec.size), picture) for time_s in times_s)

    due = with_progress(ticks(), _expected_ticks(decoder, spec.rate), footage.name)
    with closing(_read_ahead(lambda: list(islice(due, AT_ONCE[step.device.type])))) as chunks:
        for some in chunks:
            times_s, images, pictures = zip(*some, strict=True)
            for score, picture in zip(scorer.score(images, times_s), pictures, strict=True):
                rows.append(tuple(getattr(score, name) for name in columns))
                footage.alerts += [score.alert] if score.alert else []
                if on_score:
                    on_score(score, picture)
    footage.scores = pl.DataFrame(rows, columns, orient="row").select(pl.lit(footage.name).alias("video"), pl.all())
    footage.seconds, footage.remarks = decoder.length.seconds, list(decoder.remarks.values())
    footage.recorded_s, footage.pixel_aspect = footage.seconds - decoder.lost_s, decoder.pixel_aspect
    footage.source_fps = decoder.length.frames / footage.recorded_s
