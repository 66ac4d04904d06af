import copy
import enum
import pickle
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from crf._model.checksum import seal

from ..helpers import forest, mixed_frame
from .test_storage import ROUTES, load

X, Y = mixed_frame(np.random.default_rng(0), 120)
FITTED = forest(3).fit(X, Y)
CORRUPT = "^The stored forest is corrupt: "


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield from [value] * (value.dtype != object and value.size > 0)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(each)


def test_a_flipped_bit_in_any_array_is_refused(rng):
    state = copy.deepcopy(FITTED.__getstate__())
    arrays = list(arrays_in(state))
    assert len(arrays) > 20
    for array in arrays * 10:
        cells = array.reshape(-1).view(np.uint8)
        at, bit = rng.integers(len(cells)), np.uint8(1 << rng.integers(8))
        cells[at] ^= bit
        with pytest.raises(ValueError, match=CORRUPT + "bad checksum"):
            load(state)
        cells[at] ^= bit
    assert_array_equal(load(state).predict_proba(X), FITTED.predict_proba(X))


@pytest.mark.parametrize(
    "word",
    [
        "yes",
        "teal",
        "member",
        "classes_",
        "feature_names_in_",
        "n_features_in_",
        "literal_importances",
        "_model",
        "_checksum",
        "_format_version",
        "crc",
        "names",
    ],
)
def test_a_flipped_bit_in_a_word_of_a_pickle_is_refused(word):
    stored = bytearray(pickle.dumps(FITTED))
    spelt = word.encode("utf-32-le") if word == "yes" else bytes([len(word)]) + word.encode()
    stored[stored.index(spelt) + (word != "yes")] ^= 1
    with pytest.raises(ValueError, match=CORRUPT):
        pickle.loads(stored)


@pytest.mark.parametrize("bit", range(8))
def test_a_flipped_version_is_refused(bit):
    state = FITTED.__getstate__()
    state["_format_version"] ^= 1 << bit
    with pytest.raises(ValueError, match=CORRUPT + "bad format version"):
        load(state)


@pytest.mark.parametrize(
    "change",
    [
        {"literal_importances": True},
        {"max_depth": 1},
        {"classes_": FITTED.classes_.view(FITTED.classes_.dtype.newbyteorder())},
        {"classes_": FITTED.classes_.view("S12")},
        {"classes_": FITTED.classes_[:, None]},
        {"_checksum": None},
    ],
)
def test_a_changed_parameter_dtype_or_shape_is_refused(change):
    with pytest.raises(ValueError, match=CORRUPT):
        load(FITTED.__getstate__() | change)


class Grade(enum.IntEnum):
    LOW, MIDDLE, HIGH = range(3)


@dataclass(frozen=True, order=True)
class Own:
    number: int


LABELS = {
    "text": lambda k: f"\ud800{k}",
    "bytes": lambda k: b"%d" % k,
    "vast": lambda k: 10**30 + k,
    "tuple": lambda k: ("a", k),
    "enum": Grade,
    "decimal": Decimal,
    "fraction": lambda k: Fraction(k, 7),
    "uuid": lambda k: UUID(int=k),
    "date": lambda k: date(2020, 1, k + 1),
    "time": time,
    "datetime": lambda k: datetime(2020, 1, 1, k, tzinfo=UTC),
    "duration": timedelta,
    "datetime64": lambda k: np.datetime64(k, "D"),
    "timestamp": lambda k: pd.Timestamp(k, tz="Europe/Oslo"),
    "timedelta": pd.Timedelta,
    "interval": lambda k: pd.Interval(k, k + 1),
    "period": lambda k: pd.Period("2020-01") + k,
    "own": Own,
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_are_stored_and_those_of_known_types_are_checked(tmp_path, kind):
    y = np.fromiter((LABELS[kind](row % 3) for row in range(len(X))), object)
    fitted = forest(2).fit(X, y)
    for route in ROUTES.keys() - ({"skops"} if kind not in ("text", "bytes", "vast") else set()):
        assert_array_equal(ROUTES[route](fitted, tmp_path / route).predict(X), fitted.predict(X))
    if kind != "own":
        with pytest.raises(ValueError, match=CORRUPT):
            load(fitted.__getstate__() | {"classes_": fitted.classes_[::-1]})


@pytest.mark.parametrize("route", ROUTES)
def test_numpys_scalars_and_out_of_bag_results_are_stored(tmp_path, route):
    settings = {"radius_prior": np.float32(0.1), "max_depth": np.int8(3), "oob_score": np.True_}
    fitted = forest(30, class_weight={False: 1, True: 2}, **settings).fit(X, Y == "yes")
    fitted.set_params(random_state=np.random.RandomState(0))
    assert ROUTES[route](fitted, tmp_path / "forest").oob_score_ == fitted.oob_score_


def test_what_a_user_adds_is_not_checked():
    assert load(FITTED.__getstate__() | {"note_": "mine"}).note_ == "mine"


@pytest.mark.parametrize(("order", "layout"), [("<", "C"), (">", "F")])
def test_the_checksum_of_a_value_never_changes(order, layout):
    """Stored forests hold it, so every release and platform must find this number."""
    cells = np.arange(6).reshape(2, 3)
    dtypes = ["i4", "u2", "f4", "f8", "g", "U2", "M8[s]", "i8,f4", "?", "O"]
    arrays = [cells.astype(np.dtype(each).newbyteorder(order), layout) for each in dtypes]
    values = [None, True, -(2**70), 0.1, np.inf, np.nan, {1: [], "é": ()}, frozenset("ab")]
    state = {"_format_version": 5, "all": [arrays, values, [make(1) for make in LABELS.values()]]}
    assert seal(state, ["all"])["_checksum"]["crc"] == 314005112
