"""Imports that need an optional extra."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        user = "a formula" if extra == "formula" else f"gramfit.{extra}"
        raise ImportError(
            f"{user} needs a package that is missing ({error}); install it with "
            f"pip install 'gramfit[{extra}]', or pip install '.[{extra}]' in a checkout"
        ) from error
