"""Predict the later rows of real series and dated tables, and some rows among their dates."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import train_test_split

from crf import CompositeRandomForestRegressor

from . import tables
from .series import ALL, UNTUNED

_CUTS, _AHEAD = (0.7, 0.85), 0.18  # of the span, and of the span before a cut
_ENDS = (0.05, 0.95)
_PARTS = ["year", "month", "day", "day_of_year", "day_of_week", "hour"]
_DAY = pd.Timedelta(days=1)
# What `our_scores` gives with release 0.4 and the seed 0.
_RELEASE = Path(__file__).with_name("dated-0.4.csv")


def _cases(seed: int) -> Iterator[tuple[tuple[str, str], Any]]:
    """Each series at each cut, and then split at random."""
    for name, series in ALL.items():
        X, y = series.load()
        places = (X["when"] - X["when"].min()) / (X["when"].max() - X["when"].min())
        for cut in _CUTS:
            train, test = places <= cut, (places > cut) & (places <= cut * (1 + _AHEAD))
            yield (name, f"cut at {cut}"), (X[train], X[test], y[train], y[test])
        yield (name, "among"), train_test_split(X, y, random_state=seed)


def _scores(y: Any, guess: Any, low: Any, high: Any) -> dict[str, float]:
    ends = zip((low, high), _ENDS, strict=True)
    return {
        "error": np.mean(np.abs(y - guess)),
        "pinball": sum(mean_pinball_loss(y, each, alpha=end) for each, end in ends),
        "covered": np.mean((low <= y) & (y <= high)),
    }


def _forest(X: Any, X_new: Any, y: Any, y_new: Any, seed: int) -> dict[str, float]:
    start = time.process_time()
    forest = CompositeRandomForestRegressor(random_state=seed).fit(X, y)
    spent = time.process_time() - start
    ends = forest.predict_quantiles(X_new, _ENDS).T
    return _scores(y_new, forest.predict(X_new), *ends) | {"fit s": spent}


def our_scores(seed: int) -> pd.DataFrame:
    found = {key: _forest(*case, seed) for key, case in _cases(seed)}
    return pd.DataFrame(found).T.rename_axis(["series", "rows"])


def _as_a_number(X: Any) -> Any:
    return X.assign(when=X["when"].map(pd.Timestamp.timestamp))


def _lightgbm(X: Any, X_new: Any, y: Any, y_new: Any) -> dict[str, float]:
    both = pd.concat([X, X_new])
    both = _as_a_number(both).assign(**{part: getattr(both["when"].dt, part) for part in _PARTS})
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    objectives = [{}, *({"objective": "quantile", "alpha": end} for end in _ENDS)]
    fits = (
        LGBMRegressor(verbose=-1, n_jobs=1, **each).fit(both[: len(X)], y) for each in objectives
    )
    return _scores(y_new, *(each.predict(both[len(X) :]) for each in fits))


def _seasonal_naive(X: Any, X_new: Any, y: Any, y_new: Any) -> dict[str, float]:
    """The mean at the nearest date whole seasons before, within any first column of text.

    A season is 52 weeks or, with under 400 days of rows, one. The interval is from the errors of
    that rule in training, times the root of the number of seasons.
    """
    end = X["when"].max()
    season = (364 if end - X["when"].min() > 400 * _DAY else 7) * _DAY
    keys = list(X.drop(columns="when").select_dtypes(exclude="number"))[:1]
    means = X.assign(y=y).groupby(["when", *keys], as_index=False)["y"].mean()

    def look_back(rows: Any, n_seasons: Any) -> Any:
        when = (rows["when"] - n_seasons * season).astype(means["when"].dtype)
        rows = (
            rows[keys]
            .astype(means[keys].dtypes)
            .assign(when=when, at=range(len(rows)))
            .sort_values("when")
        )
        found = pd.merge_asof(rows, means, on="when", by=keys or None, direction="nearest")
        return found.sort_values("at")["y"].fillna(y.mean()).to_numpy()

    n_seasons = np.ceil((X_new["when"] - end) / season)
    has_a_past = X["when"] >= X["when"].min() + season
    ends = np.quantile(y[has_a_past] - look_back(X[has_a_past], 1), _ENDS)
    guess = look_back(X_new, n_seasons)
    return _scores(y_new, guess, *(guess + each * np.sqrt(n_seasons.to_numpy()) for each in ends))


def later_rows(_: Path, seed: int) -> None:
    """Errors, pinball losses and times are geometric means of ratios to release 0.4's."""
    release, peers = pd.read_csv(_RELEASE, index_col=[0, 1]), {}
    for key, (X, X_new, y, y_new) in _cases(seed):
        peers["as a number", *key] = _forest(_as_a_number(X), _as_a_number(X_new), y, y_new, seed)
        peers["LightGBM", *key] = _lightgbm(X, X_new, y, y_new)
        if key[1] != "among":
            peers["seasonal naive", *key] = _seasonal_naive(X, X_new, y, y_new)
    ours = pd.concat({"crf": our_scores(seed), "release 0.4": release}, names=["model"])
    found = pd.concat([ours, pd.DataFrame(peers).T.rename_axis(ours.index.names)]).reset_index()
    logs = ["error", "pinball"]
    found[logs] = np.log(
        found[logs] / found[["series", "rows"]].join(release, on=["series", "rows"])[logs]
    )

    def show(rows: Any, by: list[Any]) -> None:
        means = rows.groupby(by, sort=False)[[*logs, "covered"]].mean()
        tables.show(means.assign(**np.exp(means[logs])))

    found["untuned"] = found["series"].isin(UNTUNED)
    later, among = (found[(found["rows"] == "among") == flag] for flag in (False, True))
    show(later[later["model"] == "crf"], ["series"])
    show(later, ["untuned", "model"])
    show(later, ["model"])
    print("Where the target wanders, or has no trend:")
    show(later[later["series"].map(lambda name: ALL[name].wanders)], ["model"])
    print("Among the training dates:")
    show(among, ["model"])
    times = found.pivot(index=["series", "rows"], columns="model", values="fit s")
    ratios = times["crf"] / times["as a number"]
    print(f"A date takes {np.exp(np.log(ratios).mean()):.2f} times as long to fit as a number.")


if __name__ == "__main__":
    tables.main(__doc__, later_rows)
