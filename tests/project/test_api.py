"""Programs written against a release keep working: its names, arguments and defaults stay.

`python -m tests.project.test_api > tests/fixtures/api.txt` pins the present ones for a new release.
"""

import doctest
import importlib
import inspect
import os

import crf

from ..helpers import FIXTURES

MODULES = ["crf", "crf.inspection", "crf.export", "crf.dropout"]
MODULES += [f"crf.dropout.{name}" for name in ("torch", "lightning", "keras")]


def describe(path, value):
    """A line for a name, and one for each argument: its place, if it has one, and its default."""
    yield path
    if inspect.isroutine(value):
        arguments = [v for k, v in inspect.signature(value).parameters.items() if k != "self"]
        for place, each in enumerate(arguments):
            if each.kind is each.VAR_KEYWORD:
                yield f"{path} takes **keywords"
            elif each.kind is not each.VAR_POSITIONAL:
                default = "" if each.default is each.empty else f"={each.default!r}"
                yield f"{path} takes {each.name}{default}"
                if each.kind is not each.KEYWORD_ONLY:
                    yield f"{path} takes {each.name} at {place}"
    elif inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.split(".")[0] == "crf"]
        for name in sorted({name for base in own for name in vars(base)}):
            if name == "__init__" or not name.startswith("_"):
                yield from describe(f"{path}.{name}", getattr(value, name))


def public_lines():
    os.environ.setdefault("KERAS_BACKEND", "torch")
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))


def test_released_names_and_arguments_remain():
    released = (FIXTURES / "api.txt").read_text().splitlines()
    assert len(released) > 200
    assert not sorted(set(released) - set(public_lines()))


def test_the_estimators_examples_run():
    # pytest would skip them silently, since the classes' `__module__` is not their file's.
    for name in [name for name in crf.__all__ if name.startswith("Composite")]:
        (examples,) = doctest.DocTestFinder(recurse=False).find(getattr(crf, name))
        failed, attempted = doctest.DocTestRunner().run(examples)
        assert attempted and not failed


if __name__ == "__main__":
    print(*public_lines(), sep="\n")
