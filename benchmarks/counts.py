"""`criterion="poisson"` on public counts and costs, beside scikit-learn's Poisson boosting."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from crf import CompositeRandomForestRegressor

from . import tables
from .real_tables import Source

_MOST_ROWS = 10_000
_SPENDING = ("outpdol", "drugdol", "suppdol", "inpdol", "meddol", "lnmeddol", "binexp", "mentvis")
TABLES = {
    "office visits": Source("r", "AER/NMES1988", "visits"),
    "doctor visits": Source("r", "AER/DoctorVisits", "visits"),
    "doctor contacts": Source("r", "Ecdat/DoctorContacts", "mdu"),
    "articles": Source("r", "AER/PhDPublications", "articles"),
    "boat trips": Source("r", "AER/RecreationDemand", "trips"),
    "arrests": Source("r", "wooldridge/crime1", "narr86", ("nfarr86", "nparr86")),
    "mental care costs": Source("r", "sampleSelection/RandHIE", "mentdol", (*_SPENDING, "zper")),
    "diamond prices": Source("r", "ggplot2/diamonds", "price"),
}


def _folds(source: Source, seed: int) -> Iterator[dict[str, float]]:
    X, y = source.load(False, _MOST_ROWS)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    for train, test in KFold(3, shuffle=True, random_state=seed).split(y):
        ours = CompositeRandomForestRegressor(criterion="poisson", random_state=seed)
        peer = HistGradientBoostingRegressor(loss="poisson", early_stopping=True, random_state=seed)
        guesses = [model.fit(X.iloc[train], y[train]).predict(X) for model in (ours, peer)]
        deviances = [mean_poisson_deviance(y[test], each[test]) for each in guesses]
        totals = [each[train].sum() / y[train].sum() for each in guesses]
        totals += [each[test].sum() / y[test].sum() for each in guesses]
        names = [
            "crf",
            "boosting",
            "crf's total",
            "boosting's",
            "crf's on new rows",
            "boosting's on new",
        ]
        yield dict(zip(names, deviances + totals, strict=True))


def deviance(_: Path, seed: int) -> None:
    means = pd.DataFrame(
        {name: pd.DataFrame(_folds(each, seed)).mean() for name, each in TABLES.items()}
    ).T
    tables.show(means.assign(ratio=means["crf"] / means["boosting"]), 3)
    print("Geometric mean:", np.exp(np.log(means["crf"] / means["boosting"]).mean()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        tables.main(__doc__, deviance)
