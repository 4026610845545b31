"""The bar that a long job shows unless it is told otherwise."""

import sys
from contextlib import suppress
from typing import Any


class Bar:
    """Does nothing outside a terminal or notebook, or where tqdm is not installed."""

    def __init__(self, fraction: float) -> None:
        self._bar: Any = None
        if sys.stderr is None:  # As in a program without a console.
            return
        with suppress(ImportError):
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {elapsed}"
            self._bar = tqdm(
                desc="gramfit",
                total=1.0,
                initial=fraction,
                leave=False,
                bar_format=layout,
                disable=None,
            )

    def __call__(self, fraction: float) -> None:
        if self._bar is not None:
            self._bar.update(fraction - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
