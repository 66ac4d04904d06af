"""The interaction test, as a table."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import OPTIONAL_COUNT, check
from .._data.reading import check_index, read_table
from .._data.selection import read_pair, read_sides
from .._data.study import Study
from .._data.table import Table
from .._interactions.scan import PairBatch, batches_of_groups, batches_of_pairs
from .._interactions.test import InteractionTest
from .._parallel import Progress
from .._training.settings import RULES
from .._warnings import warn
from ._common import check_size, pair_frame

if TYPE_CHECKING:
    import pandas as pd

_LITTLE_INFORMATION = 0.15  # of the rows
_FEW_GROUPS = 30


def interaction_scores(
    X: Any,
    y: ArrayLike,
    *,
    pairs: tuple[Any, Any] | None = None,
    pair_list: Any = None,
    top: int | None = None,
    task: str = "auto",
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    clip_targets: bool = True,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Test what each pair of columns adds beyond the main effects of all columns.

    Without interactions, the log-odds, the mean or a count's logarithm is a sum of one function
    per column. A pair is tested for a trend with the product of its columns, and for a pattern
    over its cells. Past 1,000 pairs, a quick screen chooses those that get the full test, and the
    others keep the screen's p-value. A column that repeats another is left out, with a warning.
    Each part of a date is a column of its own, under a name such as "when (hour)".

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The table; text columns and missing cells are allowed.
    y : array-like of shape (n_samples,)
        Classes, numbers, counts, or durations, which are taken in seconds. An ordered categorical
        is tested under proportional odds. Of over 32 other classes, only the 32 largest are used.
    pairs : tuple of two lists, default=None
        Two groups of columns: ``(left, right)`` tests each left column with each right one. To
        name single pairs, use `pair_list`.
    pair_list : list of (column, column), default=None
        Test just these pairs, all in full, and adjust for just these.
    top : int, default=None
        How many pairs to return; None for all.
    task : {"auto", "classification", "regression", "count"}, default="auto"
        "auto" takes `y` as a number if it has fractions, or more than 20 different whole numbers,
        and warns where it is in doubt. "count" has a log link, and allows for overdispersion.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights, as a survey has. For repeated rows, use `frequency`.
    groups : array-like of shape (n_samples,), default=None
        The person or site of each row. Without it, rows are independent, unless they are
        plainly a series in the order given.
    exposure : array-like of shape (n_samples,), default=None
        The time or size over which each count arose. It implies ``task="count"``.
    frequency : array-like of shape (n_samples,), default=None
        How many times each row occurred.
    clip_targets : bool, default=True
        Take a lone target far beyond all others for a typing error: clip it, with a warning.
    n_jobs : int, default=None
        The number of threads; -1 for all cores.
    verbose : int or bool, default=0
        Show a progress bar.

    Returns
    -------
    pandas.DataFrame
        Strongest first: `feature_a`, `feature_b`, `score` (minus the base-10 logarithm of the
        p-value), `p_value`, `p_adjusted` (family-wise, by Bonferroni), `effect` (the standard
        deviation of the interaction beyond noise, in log-odds, a count's logarithm or the units
        of `y`), `q_value` (the false discovery rate) and `explained_by` (for a significant pair,
        the two names of a stronger one that accounts for it, or "the log scale" or "the ordinal
        scale" if it vanishes on that better scale of `y`; otherwise None). ``attrs["task"]`` says
        how `y` was taken, ``attrs["informative_rows"]`` how many rows' worth of doubt about the
        class the main effects leave, and ``attrs["run_length"]`` how many neighbouring rows were
        taken as one cluster, which is 1 unless they are a series.
    """
    check(RULES | {"top": OPTIONAL_COUNT}, {"top": top, "n_jobs": n_jobs, "verbose": verbose})
    if pairs is not None and pair_list is not None:
        raise ValueError("Give pairs, which is two groups of columns, or pair_list, but not both.")
    table = read_table(X).with_date_parts()
    sides, listed = read_sides(pairs, table), read_pair_list(pair_list, table)
    if listed is None:
        check_size(top, len(sides[0]) * len(sides[-1]) // (3 - len(sides)))
    check_index(
        X, y=y, sample_weight=sample_weight, groups=groups, exposure=exposure, frequency=frequency
    )
    study = Study.read(table, y, task, sample_weight, groups, exposure, frequency, clip_targets)
    test, batches, _ = prepare_test(study, sides, listed)
    progress = Progress(bool(verbose))
    found = test.run(batches, top, n_jobs, progress, listed is not None)
    progress.show(1)
    result = pair_frame(table.names, found.kept.a, found.kept.b, found.columns(table.names))
    result.attrs = test.notes() | {"task": study.task}
    return result


def read_pair_list(pair_list: Any, table: Table) -> list[tuple[int, int]] | None:
    """Each pair once, as it was first given. A date stands for its time and for all its parts."""
    if pair_list is None:
        return None
    if hasattr(pair_list, "columns"):  # a ranking, or its first two columns
        pair_list = pair_list.to_numpy()[:, :2].tolist()
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    for each in pair_list:
        pair = read_pair(each, table, "Each item of pair_list")
        if pair[0] == pair[1]:
            raise ValueError(f"pair_list pairs column {table.name(pair[0])!r} with itself.")
        for a, b in product(*(table.with_their_parts([at]).tolist() for at in pair)):
            if a != b:
                pairs.setdefault(frozenset((a, b)), (a, b))
    if not pairs:
        raise ValueError("pair_list is empty.")
    return list(pairs.values())


def prepare_test(
    study: Study, sides: list[NDArray[np.int32]], listed: list[tuple[int, int]] | None
) -> tuple[InteractionTest, list[PairBatch], list[dict[int, int]]]:
    """Fit the main effects, and warn of what limits the test. Also gives each side's copies."""
    test, table = InteractionTest(study), study.table
    if test.informative_rows < _LITTLE_INFORMATION * test.n_rows:
        warn(
            f"The main effects nearly decide the class, so only about {test.informative_rows:,} of "
            f"the {test.n_rows:,} rows carry information. An interaction could go unseen."
        )
    if study.groups is not None and (n_groups := study.groups.max() + 1) < _FEW_GROUPS:
        warn(
            f"With only {n_groups} groups the test can find little. If they are a few sites with "
            "many independent rows, give the site as a text column of X instead."
        )
    if listed is not None:
        return test, batches_of_pairs(listed, table.shape[1]), [{}]
    found = [test.columns.copies(side) for side in sides]
    copies = {copy: first for each in found for copy, first in each.items()}
    given = [pair for pair in copies.items() if pair[0] not in table.parts]
    if named := [f"{table.name(copy)!r} repeats {table.name(first)!r}" for copy, first in given]:
        more = f", and {len(named) - 5:,} more" if len(named) > 5 else ""
        warn(f"Identical columns are tested once: {', '.join(named[:5])}{more}.")
    kept = [side[~np.isin(side, list(each))] for side, each in zip(sides, found, strict=True)]
    return test, batches_of_groups(kept[0], kept[-1], table.shape[1], table.shape[0]), found
