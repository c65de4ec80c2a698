"""Finds the boxes of a box plot, of which matplotlib keeps only the strokes.

For each box it adds these lines, in this order: the outline, unless that is a patch; two whiskers, from the
quartiles outwards; two caps, if they are wanted; the median; and perhaps the mean and the outliers.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from matplotlib.patches import PathPatch

from .values import plain

Points = list[list[float]]  # Each is [place, value], whichever way the box lies.


@dataclasses.dataclass
class Box:
    is_upright: bool
    place: float
    statistics: dict[str, object]


def find_boxes(axes: Any) -> Iterator[Box]:
    outlines = [line.get_xydata() for line in axes.lines]
    outlines += [patch.get_path().vertices for patch in axes.patches if isinstance(patch, PathPatch)]
    # Five points, or eleven with notches; a patch has one more.
    corners = [each.tolist() for each in outlines if len(each) in (5, 6, 11, 12)]
    lines = list(axes.lines)
    index = 0
    while corners and index + 2 < len(lines):
        box = _box_at(lines[index : index + 7], True, corners) or _box_at(
            lines[index : index + 7], False, corners
        )
        if box:
            yield box
        index += 3 if box else 1


def _box_at(lines: list[Any], is_upright: bool, outlines: list[Points]) -> Box | None:
    """The box whose whiskers are the first two of `lines`."""
    if len(lines[0].get_xydata()) != 2 or len(lines[1].get_xydata()) != 2:
        return None
    strokes = [_turned(line.get_xydata().tolist(), is_upright) for line in lines]
    (place, first_quartile), (_, least) = strokes[0]
    (_, third_quartile), (_, most) = strokes[1]
    if any(point[0] != place for point in strokes[0] + strokes[1]):
        return None
    if not least <= first_quartile <= third_quartile <= most:
        return None
    if not any(_spans(_turned(each, is_upright), place, first_quartile, third_quartile) for each in outlines):
        return None

    levels = [*(_level_of(stroke, place) for stroke in strokes), None]
    at_median = 4 if levels[2:4] == [least, most] and levels[4] is not None else 2
    if levels[at_median] is None:
        return None
    # Of two sets of markers, the first is the mean.
    markers = [
        [value for _, value in stroke]
        for line, stroke in zip(lines[at_median + 1 :][:2], strokes[at_median + 1 :], strict=False)
        if line.get_linestyle() == "None" and all(point[0] == place for point in stroke)
    ]
    outliers = [value for value in markers[-1] if not least <= value <= most] if markers else []
    numbers = {
        "min": least,
        "first_quartile": first_quartile,
        "median": levels[at_median],
        "third_quartile": third_quartile,
        "max": most,
        "outliers": outliers,
    }
    return Box(is_upright, place, {name: plain(value) for name, value in numbers.items()})


def _turned(points: Points, is_upright: bool) -> Points:
    return points if is_upright else [point[::-1] for point in points]


def _level_of(stroke: Points, place: float) -> float | None:
    """The value at which it crosses the box's axis, if it is a cap or a median."""
    if len(stroke) != 2 or stroke[0][1] != stroke[1][1] or stroke[0][0] == stroke[1][0]:
        return None
    return stroke[0][1] if math.isclose((stroke[0][0] + stroke[1][0]) / 2, place, abs_tol=1e-9) else None


def _spans(outline: Points, place: float, low: float, high: float) -> bool:
    return _level_of(outline[:2], place) == low and any(value == high for _, value in outline)
