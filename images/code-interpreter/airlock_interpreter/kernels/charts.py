"""Reads the data back out of a matplotlib figure, in the shape of E2B's charts."""

from typing import Any

from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.patches import Wedge

from .axis import Scale
from .boxes import find_boxes
from .values import plain

MOST_POINTS = 200_000  # Of one chart.

Chart = dict[str, Any]


def describe_figure(figure: Any) -> Chart:
    charts = [_describe(axes) for axes in figure.axes if axes.get_visible() and not _is_colour_bar(axes)]
    title = figure.get_suptitle() or None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    chart = charts[0] if charts else {"type": "unknown", "title": None, "elements": []}
    return chart | {"title": chart["title"] or title}


def _describe(axes: Any) -> Chart:
    """Axes with several kinds of plot are taken for the first kind here that they have."""
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    if axes.name == "rectilinear":
        x, y = Scale(axes.xaxis), Scale(axes.yaxis)
        for read in (_pie, _bars, _boxes, _points):
            if (chart := read(axes, x, y)) and chart["elements"]:
                return chart | {"title": title}
    return {"type": "unknown", "title": title, "elements": []}


def _pie(axes: Any, _x: Scale, _y: Scale) -> Chart:
    # Matplotlib computes the shares in single precision.
    slices = [
        {
            "label": each.get_label(),
            "angle": round(abs(float(each.theta2 - each.theta1)), 4),
            "radius": plain(each.r),
        }
        for each in axes.patches
        if isinstance(each, Wedge)
    ]
    return {"type": "pie", "elements": slices}


def _bars(axes: Any, x: Scale, y: Scale) -> Chart:
    groups: list[Any] = [each for each in axes.containers if isinstance(each, BarContainer)]
    bars = []
    for number, group in enumerate(groups):
        # A histogram gives its label to its first bar.
        name = _label_of(group) or (len(group) and _label_of(group[0])) or f"Group {number}"
        for bar, value in zip(group, group.datavalues, strict=True):
            across, up = map(float, bar.get_center())
            label = y.label_at(up) if group.orientation == "horizontal" else x.label_at(across)
            bars.append({"label": label, "group": name, "value": plain(value)})
    return {"type": "bar", "elements": bars} | x.titles() | y.titles()


def _boxes(axes: Any, x: Scale, y: Scale) -> Chart:
    boxes = [
        {"label": (x if box.is_upright else y).label_at(box.place), **box.statistics}
        for box in find_boxes(axes)
    ]
    return {"type": "box_and_whisker", "elements": boxes} | x.titles() | y.titles()


def _points(axes: Any, x: Scale, y: Scale) -> Chart | None:
    """Rules across the axes, and the caps of error bars, are not data."""
    with_errors: list[Any] = [each for each in axes.containers if isinstance(each, ErrorbarContainer)]
    caps = {cap for each in with_errors for cap in each.lines[1]}
    names = {each.lines[0]: _label_of(each) for each in with_errors}
    lines = [
        line
        for line in axes.lines
        if line.get_transform() == axes.transData and line not in caps and len(line.get_xydata())
    ]
    clouds = [each for each in axes.collections if isinstance(each, PathCollection)]
    series = [(names.get(line) or _label_of(line), line.get_xydata()) for line in lines]
    series += [(_label_of(cloud), cloud.get_offsets()) for cloud in clouds]
    if sum(len(points) for _, points in series) > MOST_POINTS:
        return None
    is_joined = any(line.get_linestyle() != "None" for line in lines)
    elements = [
        {
            "label": label or f"{'Line' if is_joined else 'Dataset'} {number}",
            "points": [[x.value_at(a), y.value_at(b)] for a, b in points.tolist() if None not in (a, b)],
        }
        for number, (label, points) in enumerate(series)
    ]
    chart = {"type": "line" if is_joined else "scatter", "elements": elements}
    return chart | x.titles() | y.titles() | x.ticks() | y.ticks()


def _label_of(artist: Any) -> str | None:
    """Matplotlib's own begin with an underscore."""
    label = str(artist.get_label() or "_")
    return None if label.startswith("_") else label


def _is_colour_bar(axes: Any) -> bool:
    return hasattr(axes, "_colorbar")
