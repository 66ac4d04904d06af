import doctest

import crf


def test_the_estimators_examples_run():
    # pytest would skip them silently, since the classes' `__module__` is not their file's.
    for name in [name for name in crf.__all__ if name.startswith("Composite")]:
        (examples,) = doctest.DocTestFinder(recurse=False).find(getattr(crf, name))
        failed, attempted = doctest.DocTestRunner().run(examples)
        assert attempted and not failed
