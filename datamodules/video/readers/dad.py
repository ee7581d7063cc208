"""DAD, the Dashcam Accident Dataset. Its folders are its annotation: `{training,testing}/{positive,negative}/`."""

from dataclasses import dataclass

from roadrisk.datamodules.video.public import PublicSource, clips_in, inside
from roadrisk.datamodules.video.records import Catalog, Event, Split, VideoRecord

PHASES: dict[str, Split] = {"training": "train", "testing": "test"}
TRUE_FPS, CONVENTIONAL_FPS = 25.0, 20.0
FRAMES, ACCIDENT_FRAME = 100, 90
PUBLISHED_CLIPS = 1750


@dataclass
class Dad(PublicSource):
    """The Dashcam Accident Dataset."""

    OBTAIN = (
        "To obtain DAD (for research): follow the dataset's link at https://github.com/smallcorgi/Anticipating-Accidents"
        ", and unpack it as videos/{training,testing}/{positive,negative}/000001.mp4."
    )

    def read(self, seed: int) -> Catalog:
        fps = self.fps or (CONVENTIONAL_FPS if self.conventional else TRUE_FPS)
        found = self.find(*PHASES, inner=PHASES, holding=("positive", "negative"))  # The features have phases too.
        videos, records = found.parent if found else self.folder, []
        for phase, split in PHASES.items():
            for label, events in (("negative", ()), ("positive", (Event(ACCIDENT_FRAME / fps),))):
                for stem, path in sorted(clips_in(inside(inside(videos, phase), label)).items()):
                    name, frames = f"{phase}/{label}/{stem}", FRAMES if events else None
                    records.append(VideoRecord(name, path, name, events, split=split, fps=fps, frames=frames))
        if not records:
            raise self.lacks("clips of DAD")
        when = f"{ACCIDENT_FRAME / fps:g} s at {fps:g} fps"
        when += f", as papers assume (the footage has {TRUE_FPS:g})" if fps == CONVENTIONAL_FPS else ""
        notes = [f"DAD puts every accident at frame {ACCIDENT_FRAME}, which is {when}. The real one may come earlier."]
        if len(records) < PUBLISHED_CLIPS:
            notes.append(f"PARTIAL COPY: {len(records)} of DAD's {PUBLISHED_CLIPS} clips are here.")
        split_note = "DAD names no source videos, so clips of one drive may lie in different splits."
        return Catalog(records, "dad", frozenset({"DAD"}), notes, split_note=split_note)
