import numpy as np
import pytest
from numpy.testing import assert_array_equal

from crf._additive.bins import Binned
from crf._core.curves import even_bins
from crf._data.table import Table
from crf._encoding.matrix import Encoding


@pytest.mark.parametrize(
    ("counts", "n_bins", "expected"),
    [
        ([1] * 8, 4, [0, 0, 1, 1, 2, 2, 3, 3]),
        ([90, 2, 2, 2, 2, 1, 1], 4, [0, 1, 1, 2, 3, 3, 3]),
        ([1, 0, 1000, 1], 4, [0, 0, 1, 2]),
    ],
)
def test_bins_are_as_even_as_ties_allow(counts, n_bins, expected):
    assert even_bins(np.array(counts), n_bins).tolist() == expected


def test_merged_codes_are_the_bins_that_their_edges_give(rng):
    X = np.c_[rng.standard_cauchy(4000), rng.integers(50, size=4000), rng.random(4000) < 0.001]
    encoding = Encoding.without_target(table := Table(X))
    matrix = encoding.matrix(table)
    binned = Binned.of(encoding, table, matrix, encoding.curve_features())
    for term, n_bins, n_filled in (0, 4, 4), (1, 255, 50), (2, 4, 2):
        merged = binned.merged(term, n_bins)
        bins = merged[binned.codes[term]]
        assert_array_equal(bins, np.searchsorted(binned.edges(term, merged), matrix[:, term]))
        assert len(np.unique(bins)) == n_filled
    quartiles = binned.merged(0, 4)[binned.codes[0]]
    assert np.abs(np.bincount(quartiles) - 1000).max() < 4000 / 32  # half of a code's rows, at most
