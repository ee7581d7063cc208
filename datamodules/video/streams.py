"""Which of a file's video streams shows the road ahead, and its packets as far as they can be read."""

import re
from collections.abc import Iterator
from contextlib import suppress

import av
from av.stream import Disposition

PICTURE_CODECS = ("png", "mjpeg", "bmp", "gif", "webp")


def _rank(stream: av.VideoStream) -> tuple[int, ...]:
    name, codec = " ".join(stream.metadata.values()).lower(), stream.codec_context
    return (
        stream.frames != 1 and codec is not None,
        bool(re.search("front|forward", name)) - bool(re.search("rear|back|cabin|interior", name)),
        codec is not None and codec.name not in PICTURE_CODECS,  # A cover or thumbnails, unless there is nothing else.
        bool(stream.disposition & Disposition.default),
        codec.width * codec.height if codec else 0,
    )


def front_streams(container: "av.container.InputContainer") -> list[av.VideoStream]:
    """The streams with the best claim, by their name, the default flag and their size. Mostly there is one."""
    ranks = {s: _rank(s) for s in container.streams.video if not s.disposition & Disposition.attached_pic}
    return [stream for stream, rank in ranks.items() if rank == max(ranks.values())]


def packets(container: "av.container.InputContainer", stream: av.VideoStream) -> Iterator[av.Packet]:
    """In padding, FFmpeg stops looking for the next packet every 64 kB, and asks to be called again."""
    for _ in range(max(container.size or 0, 0) // 4096 + 1):
        with suppress(av.error.BlockingIOError):
            yield from container.demux(stream)
            return
