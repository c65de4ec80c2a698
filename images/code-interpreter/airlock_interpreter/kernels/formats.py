"""The formats that E2B's clients expect of a result, beyond Jupyter's."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import BaseFormatter
from IPython.display import display

from ..cell import CHART_TYPE, DATA_TYPE
from .values import plain

MOST_CELLS = 1_000_000


class _Formatter(BaseFormatter):
    """For one class, which is known by name: its library may be missing, or be another by now."""

    def __init__(self, module: str, name: str, describe: Callable[[Any], object]) -> None:
        super().__init__()
        self._module, self._name, self._describe = module, name, describe

    def __call__(self, value: object) -> object:
        if not isinstance(value, getattr(sys.modules.get(self._module), self._name, ())):
            return None
        try:
            return self._describe(value)
        except Exception:  # The user's code has succeeded, and its other formats are still good.
            return None


def _columns_of(frame: Any) -> dict[str, list[object]] | None:
    if frame.size > MOST_CELLS:
        return None
    return {
        str(name): [None if gap else plain(cell) for cell, gap in zip(column, column.isna(), strict=True)]
        for name, column in frame.items()
    }


def _chart_of(figure: Any) -> object:
    from .charts import describe_figure

    return describe_figure(figure)


def _show_images(image_class: Any) -> None:
    """Pillow has no screen here. E2B also shows an image that the user's own code saves to a file."""
    save = image_class.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        save(image, fp, *arguments, **options)
        if isinstance(fp, str | os.PathLike) and sys._getframe(1).f_globals.get("__name__") == "__main__":
            display(image)

    def show(image: Any, title: str | None = None) -> None:
        display(image)

    image_class.save, image_class.show = save_and_show, show


def install(shell: Any) -> None:
    formatter = shell.display_formatter
    formatter.formatters[DATA_TYPE] = _Formatter("pandas", "DataFrame", _columns_of)
    formatter.formatters[CHART_TYPE] = _Formatter("matplotlib.figure", "Figure", _chart_of)
    if pillow := sys.modules.get("PIL.Image"):
        _show_images(pillow.Image)
