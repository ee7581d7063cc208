"""Reading a pickle of plain data and numeric arrays, without running anything that it names.

`pickle.Unpickler` with a list of allowed classes is not enough: NumPy's own can be made to read memory as objects,
and a few bytes can ask for gigabytes. So the opcodes are followed here, and a name is only ever a label.
"""

import pickletools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roadrisk.core.errors import UserError

MAX_MB = 8
ALLOWED = re.compile(r"numpy\.(?:_?core\.(?:multiarray|numeric)\.)?(ndarray|dtype|_reconstruct|_frombuffer|scalar)")
LITERAL = re.compile(r"(SHORT_)?BIN(UNICODE|BYTES)8?|BYTEARRAY8|BININT[12]?|LONG1|BINFLOAT")
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
TUPLES = {"EMPTY_TUPLE": 0, "EMPTY_LIST": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


class _Refused(Exception):
    """What the pickle holds beyond plain data."""


@dataclass
class _Slot:
    """A place on the stack. The memo shares it, so that it sees an array that is filled in later."""

    value: Any


def _label(name: str) -> str:
    if not (match := ALLOWED.fullmatch(name)):
        raise _Refused(f"names {name!r:.80}")
    return match[1]


def _numeric(code: Any) -> np.dtype:
    if not (isinstance(code, str) and re.fullmatch(r"[biuf][1248]", code)):
        raise _Refused("has an array of something other than numbers")
    return np.dtype(code)


def _array(data: bytes, dtype: Any, shape: list[int], fortran: Any) -> np.ndarray:
    if not isinstance(dtype, np.dtype):
        raise TypeError
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran is True else "C")


def _call(label: Any, arguments: list[Any]) -> Any:
    match label, arguments:
        case "dtype", [code, *_]:
            return _numeric(code)
        case "_reconstruct", _:
            return np.empty(0)
        case "_frombuffer", [data, dtype, shape, str(order)]:
            return _array(data, dtype, shape, order == "F")
        case "scalar", [dtype, data]:
            return _array(data, dtype, [], False).item()
    raise _Refused("makes a call that no array needs")


def _build(blank: Any, state: list[Any]) -> Any:
    match blank, state:
        case np.dtype(), [_, "<" | ">" | "|" | "=" as order, *_]:
            return blank.newbyteorder(order)
        case np.ndarray(), [_, shape, dtype, fortran, data]:
            return _array(data, dtype, shape, fortran)
    raise _Refused("sets an object's state")


def _follow(data: bytes) -> Any:
    """Tuples become lists, which cannot be keys: hashing a nested tuple can take forever."""
    stack: list[_Slot] = []
    marks: list[int] = []
    memo: dict[Any, _Slot] = {}

    def take(count: int | None) -> list[Any]:
        """The top values, or for None those since the last mark."""
        count = len(stack) - marks.pop() if count is None else count
        return [stack.pop().value for _ in range(count)][::-1]

    for opcode, argument, _ in pickletools.genops(data):
        name = opcode.name
        if name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name in CONSTANTS or LITERAL.fullmatch(name):
            stack.append(_Slot(CONSTANTS.get(name, argument)))
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "EMPTY_DICT":
            stack.append(_Slot({}))
        elif name in TUPLES or name == "TUPLE":
            stack.append(_Slot(take(TUPLES.get(name))))
        elif name in ("APPEND", "APPENDS"):
            items = take(1 if name == "APPEND" else None)
            list.extend(stack[-1].value, items)
        elif name in ("SETITEM", "SETITEMS"):
            items = take(2 if name == "SETITEM" else None)
            dict.update(stack[-1].value, zip(items[::2], items[1::2], strict=True))
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            stack.append(_Slot(_label(".".join(take(2) if argument is None else argument.split(" ")))))
        elif name == "REDUCE":
            stack.append(_Slot(_call(*take(2))))
        elif name == "BUILD":
            (state,) = take(1)
            stack[-1].value = _build(stack[-1].value, state)
        elif name not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            raise _Refused(f"uses the opcode {name}")
    return stack.pop().value


def read_plain(path: Path) -> Any:
    """Dicts, lists, text, numbers and numeric arrays, as Python 3 pickles them."""
    if not path.is_file():
        raise UserError(f"{path}: not a file.")
    if path.stat().st_size > MAX_MB * 2**20:
        raise UserError(f"{path}: larger than the limit of {MAX_MB} MB for a pickle.")
    try:
        return _follow(path.read_bytes())
    except _Refused as error:
        raise UserError(f"{path}: {error}. Only plain data and numeric arrays are read, and nothing is run.") from error
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise UserError(f"{path}: damaged, or not a pickle. Download it again, as the raw file.") from error
