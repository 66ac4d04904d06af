import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from crf._data.targets import stable_order


@given(st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, -1.0])))
def test_the_order_is_numpys_stable_one(values):
    values = np.array(values, np.float32)
    assert_array_equal(stable_order(values), np.argsort(values, kind="stable"))
