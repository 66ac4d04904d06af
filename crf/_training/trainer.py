"""From settings and a table to a model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._core.scorer import forced_kernel
from .._data.levels import Levels
from .._data.reading import MAX_ROWS
from .._data.repeats import Repeats, first_rows
from .._data.selection import read_sides
from .._data.table import Layout, Table
from .._data.targets import Target, TargetScale
from .._data.weights import balance
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace, shuffle_sides
from .._main_effects.fit import N_FOLDS
from .._model.model import Model
from .blocks import grow_forest
from .bootstrap import Bootstrap, relative
from .growth import Sample, TreePlan
from .out_of_bag import out_of_bag_outputs
from .problem import Problem
from .settings import Settings
from .totals import amount_to_retry, match_total
from .tuning import Tuning, tune
from .warm_start import check_warm_start, lasting_settings


def train_model(
    settings: Settings,
    table: Table,
    target: Target,
    weights: NDArray[np.float64],
    earlier: Model | None,
    target_scale: TargetScale | None = None,
) -> tuple[Model, NDArray[np.float64] | None]:
    """The model and, if `settings` asks, its out-of-bag outputs: NaN where there is none."""
    asked, sides = lasting_settings(settings, table), read_sides(settings.pairs, table)
    seed = (
        earlier.seed
        if earlier
        else int(check_random_state(settings.random_state).randint(2**63, dtype=np.int64))
    )
    # What is learnt before the trees owes nothing to `random_state`. Two seeds then smooth alike
    # and grow trees of one size, on which Eq. 12 depends.
    tuning_seed = seed if settings.smoothing == 0 else 0
    signs = asked["monotonic_cst"]
    if earlier is None:
        _check_constraints(signs, settings, table, target)
        space, order = shuffle_sides(sides, tuning_seed)
    else:
        check_warm_start(settings, asked, earlier, sides)
        space, order = earlier.space, earlier.encoding.order

    rows = _Rows.of(settings, table, target, weights)
    encoding, train = (
        (earlier.encoding, rows.table) if earlier else _learn_encoding(settings, rows, order, signs)
    )
    problem = _pose(rows, train, encoding, sides, tuning_seed)
    plan = _plan(settings, problem, space, rows.bootstrap, signs, seed)

    def build(settings: Settings) -> tuple[Model, Tuning]:
        tuning = tune(settings, problem, plan, earlier)
        forest = earlier.forest if earlier else None
        model = Model(
            n_outputs=target.n_outputs,
            standardize=bool(settings.standardize),
            seed=seed,
            layout=earlier.layout if earlier else Layout.of(table),
            space=space,
            encoding=encoding,
            forest=grow_forest(tuning.sample, tuning.baselines, tuning.plan, settings, forest),
            smoothing=tuning.plan.smoothing,
            main_effects=tuning.main_effects,
            screened=tuning.screened,
            target_scale=target_scale,
            errors=tuning.errors,
            asked=earlier.asked if earlier else asked,
        )
        match_total(model, problem, settings.n_jobs)
        return model, tuning

    model, tuning = build(settings)
    while not earlier and settings.smoothing == "auto" and (amount := amount_to_retry(model)):
        model, tuning = build(replace(settings, smoothing=amount))
    if not settings.oob_score:
        return model, None

    outputs, kept = np.full((len(target), target.n_outputs), np.nan), weights > 0
    outputs[kept] = out_of_bag_outputs(model, problem.sample, tuning)[rows.places]
    if not kept.all() and np.all(model.forest.bags == tuning.plan.bag):
        outputs[~kept] = model.outputs(table.take(~kept), settings.n_jobs)
    return model, outputs


@dataclass
class _Rows:
    """The rows that count: none of weight 0, and each set of copies as one heavier row."""

    table: Table
    target: Target
    weights: NDArray[np.float32]
    bootstrap: Bootstrap
    places: NDArray[np.intp] | slice  # of each row of positive weight among these

    @classmethod
    def of(
        cls, settings: Settings, table: Table, target: Target, weights: NDArray[np.float64]
    ) -> _Rows:
        if not (kept := weights > 0).all():
            table, target, weights = table.take(kept), target.take(kept), weights[kept]
        bootstrap = Bootstrap.choose(settings, weights)
        if settings.smoothing == 0 and not table.text and not settings.interactions:
            return cls(table, target, relative(weights), bootstrap, slice(None))  # no cross-fit
        repeats = Repeats.find(table, target.values, target.units)
        target, merged = replace(target, units=repeats.units), repeats.merged
        if merged is None or settings.smoothing == 0:
            return cls(table, target, relative(weights), bootstrap, slice(None))
        first = first_rows(merged)
        target = target.take(first)
        if target.units is not None and len(np.unique(target.units)) == len(first):
            target = replace(target, units=None)
        if not isinstance(settings.max_samples, Integral):
            bootstrap = replace(
                bootstrap, n_draws=math.ceil(bootstrap.n_draws * len(first) / len(merged))
            )
        totals = np.bincount(merged, weights / weights.max()).astype(np.float64)
        return cls(table.take(first), target, relative(totals), bootstrap, merged)


def _learn_encoding(
    settings: Settings, rows: _Rows, order: NDArray[np.int32], signs: list[int]
) -> tuple[Encoding, Table]:
    """The encoding, and the table with its text in that encoding's codes."""
    levels = {column: Levels.learn(text) for column, text in rows.table.text.items()}
    table = replace(
        rows.table,
        text={column: levels[column].coded(text) for column, text in rows.table.text.items()},
    )
    return Encoding.learn(
        table, levels, order, rows.target, rows.weights, settings.standardize, signs
    ), table


def _pose(
    rows: _Rows, table: Table, encoding: Encoding, sides: list[NDArray[np.int32]], seed: int
) -> Problem:
    target, weights = rows.target, rows.weights
    matrix = encoding.training_matrix(table, target, weights, seed)
    sample = Sample(
        matrix,
        target.values,
        weights,
        np.argsort(target.values, kind="stable").astype(np.int32),
        np.zeros((0, len(target)), np.int8),
    )
    if rows.bootstrap.balanced:
        weights = balance(target.values, weights).astype(np.float32)
    folds = target.folds(N_FOLDS, np.random.default_rng([seed, 1]))
    return Problem(table, target, encoding, sample, sides, weights, folds, seed)


def _plan(
    settings: Settings,
    problem: Problem,
    space: PairSpace,
    bootstrap: Bootstrap,
    signs: list[int],
    seed: int,
) -> TreePlan:
    sample = problem.sample
    return TreePlan(
        space=space,
        views=problem.encoding.views(),
        screened=[],
        n_candidates=space.n_candidates(settings.max_pairs),
        quadrant=settings.split == "quadrant",
        exact_cuts=bool(settings.exact_cuts),
        signs=problem.encoding.matrix_signs(signs),
        radius_prior=float(settings.radius_prior),
        max_node_samples=min(settings.max_node_samples or 0, MAX_ROWS),
        max_depth=min(settings.max_depth or MAX_ROWS, MAX_ROWS),
        min_split=_n_rows(settings.min_samples_split, len(sample.y)),
        min_leaf=_n_rows(settings.min_samples_leaf, len(sample.y)),
        bootstrap=bootstrap,
        bag=bootstrap.fingerprint(sample.matrix, sample.y, sample.weights),
        seed=seed,
        kernel=forced_kernel(),
    )


def _n_rows(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS) if isinstance(value, Integral) else math.ceil(value * n_rows)


def _check_constraints(signs: list[int], settings: Settings, table: Table, target: Target) -> None:
    if signs and target.n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs a number or two classes, but y has {target.n_classes} classes."
        )
    if signs and settings.split == "quadrant":
        raise ValueError(
            "monotonic_cst needs split='line': a quadrant split cannot keep two columns' "
            "constraints at once."
        )
    for column, text in table.text.items():
        if signs and signs[column] and not text.is_ordered:
            raise ValueError(
                f"monotonic_cst constrains column {table.name(column)!r}, whose categories have "
                "no order. Make it an ordered categorical, or a number."
            )
