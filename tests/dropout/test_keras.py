"""Keras fixes its back end on import, so its cases run in one process for each."""

import os

import pytest

from ..helpers import ROOT, run_python


@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_keras_cases(backend):
    code = """
    import keras, pytest, sys
    assert keras.backend.backend() == sys.argv[1]
    sys.exit(pytest.main(["-q", "--tb=short", "-o", "addopts=", "tests/dropout/keras_cases.py"]))
    """
    output = run_python(code, backend, cwd=ROOT, env=os.environ | {"KERAS_BACKEND": backend})
    assert "skipped" not in output
