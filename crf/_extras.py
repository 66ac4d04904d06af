"""Say which extra provides a missing package."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. Install the '{extra}' extra, composite-random-forest[{extra}]: in the "
            f'project\'s folder, pip install ".[{extra}]".',
            name=error.name,
        ) from error
