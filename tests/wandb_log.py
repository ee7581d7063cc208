"""Reading an offline W&B run back. Its file is a LevelDB log of protocol buffers."""

import json
import struct
from dataclasses import dataclass, field

import wandb
from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7


@dataclass
class Logged:
    run: object = None
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: set = field(default_factory=set)
    artifacts: list = field(default_factory=list)
    exit_code: int | None = None


def _records(data):
    at, parts = HEADER, b""
    while at + HEADER <= len(data):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        parts, at = parts + data[at + HEADER : at + HEADER + length], at + HEADER + length
        if kind in (1, 4):  # Whole, or the last part.
            yield Record.FromString(parts)
            parts = b""


def _items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def read(run):
    wandb.teardown()  # Its service may still hold the end of the file.
    (path,) = run.glob("wandb/offline-run-*/*.wandb")
    logged = Logged()
    for record in _records(path.read_bytes()):
        if record.HasField("run"):
            logged.run = record.run
            logged.config |= _items(record.run.config.update)
        if record.HasField("history"):
            logged.history.append(_items(record.history.item))
        if record.HasField("exit"):
            logged.exit_code = record.exit.exit_code
        if record.HasField("artifact"):
            logged.artifacts.append(record.artifact)
        logged.files |= {file.path for file in record.files.files}
        logged.summary |= _items(record.summary.update)
    return logged
