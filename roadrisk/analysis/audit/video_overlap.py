"""What a video run's training and test have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from roadrisk.analysis.audit.copies import find_copies
from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.analysis.audit.report import side_by_side
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.records import VideoRecord

# For each fold, the names of the videos that were tested, and of those that were trained or validated on.
Folds = Sequence[tuple[set[str], set[str]]]
PAIRS_SHOWN = 5


def _count(folds: Folds) -> int:
    return sum(len(tested) for tested, _ in folds)


def shared_sources(folds: Folds, records: Mapping[str, VideoRecord]) -> Finding:
    by_source, evidence, affected = defaultdict(set), [], 0
    for record in records.values():
        by_source[record.source_video or record.group].add(record.name)
    for tested, fitted in folds:
        for source, names in sorted(by_source.items()):
            if (ours := sorted(names & tested)) and (theirs := sorted(names & fitted)):
                evidence.append({"source": source, "tested": listed(ours), "trained_or_validated_on": listed(theirs)})
                affected += len(ours)
    if evidence:
        answer = (
            f"Yes. {affected} of the {_count(folds)} test videos are cut from {len(evidence)} sources that the model "
            "has seen other parts of. Split by source."
        )
        return Finding("problem", answer, evidence)
    counts = [{"videos": len(records), "sources": len(by_source), "tested": _count(folds), "shared_sources": 0}]
    if len(by_source) == len(records):
        return Finding("clear", "Not by their names, but this dataset gives each video a source of its own.", counts)
    return Finding("clear", "No. Each source lies on one side of the split.", counts)


def duplicate_frames(folds: Folds, videos: Mapping[str, Video]) -> Finding:
    copies = [
        copy
        for copy in find_copies(list(videos.values()), {name for tested, _ in folds for name in tested})
        if any(copy.video.record.name in tested and copy.other.record.name in fitted for tested, fitted in folds)
    ]
    if not copies:
        answer = "No. No test video has frames that look and move like those of a training or validation video."
        return Finding("clear", answer, [{"videos": len(videos), "tested": _count(folds), "with_shared_footage": 0}])
    copies.sort(key=lambda copy: (-copy.share, copy.video.record.name))
    evidence = [
        {"tested": c.video.record.name, "trained_or_validated_on": c.other.record.name, "share_of_frames": c.share}
        | {"correlation": c.correlation, "at_s": c.time_s, "there_at_s": c.other_s}
        for c in copies
    ]
    pairs = [
        [(v.record.name, t, v.frame_at(t)) for v, t in ((c.video, c.time_s), (c.other, c.other_s))]
        for c in copies[:PAIRS_SHOWN]
    ]
    answer = (
        f"Yes. {len({row['tested'] for row in evidence})} of the {_count(folds)} test videos show footage that the "
        "model was trained or validated on. Give such videos one group, and train again."
    )
    return Finding("problem", answer, evidence, side_by_side(pairs))
