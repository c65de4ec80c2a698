"""What the numbers along one axis of a chart stand for."""

import datetime
import math
import re
from typing import Any

import matplotlib.category
import matplotlib.dates
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter

_DATES: Any = matplotlib.dates  # It has no types.
_UNIT = re.compile(r".*(?:\(([^()]+)\)|\[([^\[\]]+)\])\s*", re.DOTALL)  # "Time (s)", "Mass [kg]"


class Scale:
    def __init__(self, axis: Any) -> None:
        self._axis = axis
        converter = axis.get_converter()
        self._frequency = getattr(axis.axes, "freq", None) if axis.axis_name == "x" else None  # From pandas.
        self._names: dict[float, str] = {}
        if isinstance(converter, matplotlib.category.StrCategoryConverter):
            self.name = "categorical"
            self._names = {place: str(name) for name, place in axis.get_units()._mapping.items()}
        elif self._frequency or isinstance(converter, _DATES.DateConverter | _DATES._SwitchableDateConverter):
            self.name = "datetime"
        else:
            self.name = str(axis.get_scale())
        places = [float(place) for place in axis.get_majorticklocs()]
        self._ticks = list(zip(places, axis.get_major_formatter().format_ticks(places), strict=True))

    def titles(self) -> dict[str, str | None]:
        label = self._axis.get_label_text()
        unit = _UNIT.fullmatch(label)
        return self._keyed(label=label or None, unit=unit and (unit[1] or unit[2]))

    def ticks(self) -> dict[str, Any]:
        return self._keyed(
            scale=self.name,
            ticks=[self.value_at(place) for place, _ in self._ticks],
            tick_labels=[str(label) for _, label in self._ticks],
        )

    def value_at(self, place: float) -> float | str | None:
        if not math.isfinite(place):
            return None
        if self._frequency:
            import pandas

            return str(pandas.Period(ordinal=round(place), freq=self._frequency).start_time.isoformat()) + "Z"
        if self.name == "datetime":
            return str(_DATES.num2date(place, datetime.UTC).isoformat()).replace("+00:00", "Z")
        return self._names.get(place, place)

    def label_at(self, place: float) -> str:
        """Of a bar or a box. Those of several groups lie to both sides of the tick that names them."""
        if self._ticks and self._has_named_ticks():
            return str(min(self._ticks, key=lambda tick: abs(tick[0] - place))[1])
        value = self.value_at(place)
        return value if isinstance(value, str) else f"{value:.12g}"

    def _has_named_ticks(self) -> bool:
        return self.name == "categorical" or (
            isinstance(self._axis.get_major_locator(), FixedLocator)
            and isinstance(self._axis.get_major_formatter(), FixedFormatter | FuncFormatter)
        )

    def _keyed(self, **fields: Any) -> dict[str, Any]:
        return {f"{self._axis.axis_name}_{name}": value for name, value in fields.items()}
