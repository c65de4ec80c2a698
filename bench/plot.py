"""For starts.py: its samples as one picture."""

from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import-not-found]
from bursts import KINDS, Burst
from common import ms_text
from first_output import RANKS, Series, name_of
from matplotlib.figure import Figure  # type: ignore[import-not-found]
from steps import NAMES, Breakdown

COLOURS = ("#0072b2", "#d55e00", "#009e73")  # Told apart with any colour vision.
STYLE = {
    "font.size": 9,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "airlock",
}


def draw_distribution(axes: Any, series: list[Series]) -> None:
    for each, colour in zip(series, COLOURS, strict=False):
        ms = [each.outputs.percentile(rank) for rank in RANKS]
        ranks = ", ".join(f"p{rank} {ms_text(value)}" for rank, value in zip(RANKS, ms, strict=True))
        label = f"{each.name}; {len(each.outputs.ms)} at {each.rate:.1f}/s\n{ranks}"
        axes.ecdf(each.outputs.ms, color=colour, label=label)
    axes.set(title="Create until first output", xlabel="ms", ylabel="share of creates", ylim=(0, 1.02))
    axes.set_xlim(left=0)
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid()
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.17))


def draw_bursts(axes: Any, bursts: list[Burst]) -> None:
    sizes = sorted({burst.size for burst in bursts})
    width = 0.8 / len(KINDS)
    for number, (kind, colour) in enumerate(zip(KINDS, COLOURS, strict=True)):
        seconds = [burst.all_ms / 1000 for burst in bursts if burst.kind == kind]
        places = [place + (number - 1) * width for place in range(len(sizes))]
        axes.bar_label(axes.bar(places, seconds, width, color=colour, label=f"{kind}s"), fmt="{:.2f}", size=8)
    axes.set_xticks(range(len(sizes)), map(str, sizes))
    axes.set(
        title="Bursts, until all have given output", xlabel="sandboxes at once, no pool", ylabel="seconds"
    )
    axes.margins(y=0.08)
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.17), ncols=len(KINDS))


def draw_steps(axes: Any, breakdown: Breakdown, colour: str, widest: float) -> None:
    """Each bar begins where the last one ended."""
    elapsed = 0.0
    for place, step in enumerate(NAMES):
        if (ms := breakdown.ms.get(step)) is not None:
            bar = axes.barh(place, ms, left=elapsed, color=colour, edgecolor=colour)
            axes.bar_label(bar, [f"{ms:.1f}"], padding=3, size=8)
            elapsed += ms
    axes.set_yticks(range(len(NAMES)), [name.replace("`", "") for name in NAMES.values()])
    axes.set(
        xlabel=f"ms, the mean of {breakdown.count}", xlim=(0, widest * 1.15), ylim=(len(NAMES) - 0.5, -0.5)
    )
    axes.set_title(f"Steps, {name_of(breakdown.pool)}: {ms_text(breakdown.whole_ms)}")
    axes.grid(axis="x")
    axes.label_outer()


def draw(file: Path, title: str, series: list[Series], bursts: list[Burst], steps: list[Breakdown]) -> None:
    matplotlib.rcParams.update(STYLE)
    figure = Figure(figsize=(10, 8.5), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.15, h_pad=0.08)
    figure.suptitle(title)
    upper, lower = figure.subfigures(2)
    left, right = upper.subplots(1, 2)
    draw_distribution(left, series)
    draw_bursts(right, bursts)
    for axes, breakdown, colour in zip(lower.subplots(1, len(steps)), steps, COLOURS, strict=False):
        draw_steps(axes, breakdown, colour, max(each.whole_ms for each in steps))
    figure.savefig(file, format="svg", metadata={"Date": None, "Title": title})
