"""A checksum of a stored estimator, so that a damaged file cannot predict in silence.

It is of values, never of their pickles or reprs, so it is the same by every route, release and
platform. Stored forests hold it: what counts for a value here must never change.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas
from numpy.typing import NDArray

from .soundness import require

State = dict[str, Any]


def seal(state: State, names: Iterable[str]) -> State:
    """`state`, with a checksum of the entries of these names."""
    covered = {name: state[name] for name in sorted(names)}
    # The version is repeated, to tell a damaged one from a newer release's.
    record = {"version": state["_format_version"], "names": list(covered), "crc": _crc(covered)}
    return state | {"_checksum": record}


def check_sealed_version(state: State) -> None:
    record = state["_checksum"]
    require(isinstance(record, dict), "checksum")
    require(_crc(record.get("version")) == _crc(state.get("_format_version")), "format version")


def check_seal(state: State) -> None:
    try:
        record = state["_checksum"]
        is_whole = _crc({name: state[name] for name in record["names"]}) == record["crc"]
    except Exception:  # damage can leave any object in any place
        is_whole = False
    require(is_whole, "checksum")


def _crc(value: Any) -> int:
    """The CRC-32 of a word for the kind of value, and then of its bytes or its parts' CRCs."""
    if isinstance(value, Enum):
        return _crc(value.value)
    if isinstance(value, str):
        return zlib.crc32(b"text" + value.encode("utf-8", "surrogatepass"))
    if isinstance(value, np.ndarray | np.datetime64 | np.timedelta64):
        return _crc_of_array(np.asarray(value))
    if isinstance(value, bool | np.bool_):
        return zlib.crc32(b"true" if value else b"false")
    if isinstance(value, int | np.integer):
        return zlib.crc32(b"whole%x" % int(value))
    if isinstance(value, float | np.floating):
        return zlib.crc32(b"float" + float(value).hex().encode())
    if isinstance(value, bytes):
        return zlib.crc32(b"bytes" + value)
    if value is None:
        return zlib.crc32(b"none")
    if isinstance(value, list | tuple):
        return _joined(b"list", list(map(_crc, value)))
    if isinstance(value, dict | set | frozenset):
        members = value.items() if isinstance(value, dict) else value
        return _joined(b"set", sorted(map(_crc, members)))
    return _joined(b"object", list(map(_crc, _parts_of_label(value))))


def _joined(kind: bytes, crcs: list[int]) -> int:
    return zlib.crc32(kind + struct.pack(f"<{len(crcs)}I", *crcs))


def _crc_of_array(array: NDArray[Any]) -> int:
    dtype, shape = array.dtype, _crc(array.shape)
    if dtype.names:  # the bytes between fields may be anything
        return _joined(b"records", [shape, _crc([(name, array[name]) for name in dtype.names])])
    # An object's bytes are an address, and a long double's differ between platforms.
    if dtype.kind not in "biufmMSU" or dtype.char == "g":
        return _joined(b"objects", [shape, _crc(array.ravel().tolist())])
    little = np.ascontiguousarray(array, dtype.newbyteorder("<")).ravel()
    cells = zlib.crc32(little.view(np.uint8).data)
    return _joined(b"array", [shape, _crc(little.dtype.str), cells])


def _parts_of_label(label: Any) -> Iterable[Any]:
    """What tells a class label from the others of its type.

    A type that is not known here gives nothing. Its insides may change between releases of its own
    library, and a sound forest must never be refused.
    """
    if pandas := get_pandas():
        if isinstance(label, pandas.Timestamp | pandas.Timedelta):
            return [label.to_numpy()]
        if isinstance(label, pandas.Interval):
            return label.left, label.right, label.closed
        if isinstance(label, pandas.Period):
            return [label.ordinal]
    if isinstance(label, datetime):
        return label.date(), label.timetz()
    if isinstance(label, date):
        return label.year, label.month, label.day
    if isinstance(label, time):
        # A named zone's offset is left out, as it comes from the machine's own tables.
        offset = label.utcoffset() if isinstance(label.tzinfo, timezone) else None
        return label.hour, label.minute, label.second, label.microsecond, offset
    if isinstance(label, timedelta):
        return label.days, label.seconds, label.microseconds
    if isinstance(label, Decimal):
        return label.as_tuple()
    if isinstance(label, Fraction):
        return label.numerator, label.denominator
    return [label.int] if isinstance(label, UUID) else []
