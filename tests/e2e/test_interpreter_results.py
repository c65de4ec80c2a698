"""The formats of the code interpreter's results, and the data that it reads out of charts, with no VM."""

import base64

import pytest

pytest_plugins = ["interpreter_native"]

PRELUDE = """
import datetime, matplotlib.pyplot as plt, numpy as np, pandas as pd
from IPython.display import *
from PIL import Image
"""


@pytest.fixture
def results(service):
    return lambda code: service.run(PRELUDE + code).results


@pytest.fixture
def chart(results):
    def of(code):
        (shown,) = results(f"{code}\nplt.show()")
        assert base64.b64decode(shown["png"]).startswith(b"\x89PNG") and "extra" not in shown
        return shown["chart"]

    return of


def fields(chart, *names):
    return [tuple(element[name] for name in names) for element in chart["elements"]]


def test_each_format_has_its_name(results):
    shown = results("""
display(HTML("<b>"), Markdown("#"), Latex("$"), Javascript(";"), JSON({"a": [1]}), SVG("<svg/>"))
display({"application/pdf": b"%PDF", "text/csv": "a,b"}, raw=True)
"it's"
""")
    names = ("html", "markdown", "latex", "javascript", "json", "svg", "pdf", "text")
    values = ["<b>", "#", "$", ";", {"a": [1]}, "<svg/>", "JVBERg==", "it's"]
    assert [result[name] for result, name in zip(shown, names, strict=True)] == values
    assert shown[6]["extra"] == {"text/csv": "a,b"}
    assert [result["is_main_result"] for result in shown] == [False] * 7 + [True]


def test_a_data_frame_comes_as_columns_of_plain_values(results):
    (frame,) = results("""pd.DataFrame({
        "n": [1, 2**60], "x": [0.1, np.nan], 3: [np.inf, 1], "s": ["é", None], "b": [True, False],
        "t": pd.to_datetime(["2024-01-02", None]), "i": pd.array([None, 1]),
        "l": [np.arange(2), {"a": np.nan}]})""")
    assert "<table" in frame["html"]
    assert frame["data"] == {
        "n": [1, 2**60],
        "x": [0.1, None],
        "3": [None, 1],
        "s": ["é", None],
        "b": [True, False],
        "t": ["2024-01-02T00:00:00", None],
        "i": [None, 1],
        "l": [[0, 1], {"a": None}],
    }


def test_a_frame_or_a_chart_that_is_too_large_keeps_its_other_formats(results, chart):
    fits, too_large = results("for more in (0, 1): display(pd.DataFrame({'a': range(1_000_000 + more)}))")
    assert len(fits["data"]["a"]) == 1_000_000 and "data" not in too_large and "html" in too_large
    assert [chart(f"plt.plot(range(200_000 + {more}))")["type"] for more in (0, 1)] == ["line", "unknown"]


@pytest.mark.parametrize("use", ["image", "image.show()", "image.save('a.png')"])
def test_an_image_is_shown(results, use):
    (shown,) = results(f"image = Image.new('RGB', (2, 2))\n{use}")
    assert base64.b64decode(shown["png"]).startswith(b"\x89PNG")


def test_a_figure_that_is_saved_is_shown_once(chart):
    assert chart("plt.plot([1, 2]); plt.savefig('a.png')")["type"] == "line"


def test_lines(chart):
    found = chart("""
plt.plot([1, 2, 3], [10, np.nan, 1000], label="first"); plt.plot([1], [5]); plt.axhline(7)
plt.title("Title"); plt.xlabel("Time (s)"); plt.ylabel("Mass [kg]"); plt.yscale("log"); plt.xticks([1, 3])""")
    assert fields(found, "label", "points") == [
        ("first", [[1, 10], [2, None], [3, 1000]]),
        ("Line 1", [[1, 5]]),
    ]
    expected = {"type": "line", "title": "Title", "x_label": "Time (s)", "x_unit": "s", "y_unit": "kg"}
    expected |= {"x_scale": "linear", "y_scale": "log", "x_ticks": [1, 3], "x_tick_labels": ["1", "3"]}
    assert found.items() >= expected.items()


@pytest.mark.parametrize(
    ("code", "scale", "first"),
    [
        ("plt.plot([datetime.date(2024, 1, n) for n in (2, 3)], [1, 2])", "datetime", "2024-01-02T00:00:00Z"),
        (
            "pd.Series([1, 2, 3], pd.date_range('2024-01-02', periods=3)).plot()",
            "datetime",
            "2024-01-02T00:00:00Z",
        ),
        (
            "pd.Series([1, 2], pd.period_range('2024-12', periods=2, freq='M')).plot()",
            "datetime",
            "2024-12-01T00:00:00Z",
        ),
        ("plt.plot(['b', 'a'], [1, 2])", "categorical", "b"),
    ],
)
def test_dates_and_categories_stay_what_they_were(chart, code, scale, first):
    found = chart(code)
    assert (found["x_scale"], found["elements"][0]["points"][0]) == (scale, [first, 1])
    assert found["x_ticks"] and all(isinstance(tick, str) for tick in found["x_ticks"])


@pytest.mark.parametrize(
    "code",
    [
        "plt.scatter([1, 2, np.nan], [3, 4, 5], c=[0, 1, 2], label='a'); plt.colorbar()",
        "plt.plot([1, 2], [3, 4], 'o', label='a')",
        "plt.errorbar([1, 2], [3, 4], yerr=1, fmt='o', capsize=2, label='a')",
    ],
)
def test_scatter(chart, code):
    found = chart(code)
    assert (found["type"], found["title"], found["x_label"]) == ("scatter", None, None)
    assert fields(found, "label", "points") == [("a", [[1, 3], [2, 4]])]


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("plt.bar(['a', 'b'], [1, -2], label='g')", [("a", "g", 1), ("b", "g", -2)]),
        ("plt.barh(['a', 'b'], [1, 2], left=5)", [("a", "Group 0", 1), ("b", "Group 0", 2)]),
        ("plt.bar([2020, 2021], [1, 2], label='g')", [("2020", "g", 1), ("2021", "g", 2)]),
        ("plt.hist([0, 0, 4], bins=2, label='g')", [("1", "g", 2), ("3", "g", 1)]),
        (
            "pd.DataFrame({'g': [1, 2], 'h': [3, 4]}, ['a', 'b']).plot.bar()",
            [("a", "g", 1), ("b", "g", 2), ("a", "h", 3), ("b", "h", 4)],
        ),
    ],
)
def test_bars(chart, code, bars):
    found = chart(code)
    assert (found["type"], fields(found, "label", "group", "value")) == ("bar", bars)


def test_pie(chart):
    found = chart("plt.pie([9, 1], labels=['a', 'b'], startangle=90, shadow=True, autopct='%d')")
    assert (found["type"], fields(found, "label", "angle", "radius")) == (
        "pie",
        [("a", 324, 1), ("b", 36, 1)],
    )


@pytest.mark.parametrize(
    "options",
    [
        "",
        "patch_artist=True, notch=True",
        "orientation='horizontal', showmeans=True",
        "showcaps=False, showmeans=True, meanline=True",
    ],
)
def test_boxes(chart, options):
    found = chart(
        f"plt.boxplot([[1, 2, 3, 4, 50], [7, 7], [5, 6, 7]], tick_labels=['a', 'b', 'c'], {options})"
    )
    names = ("label", "min", "first_quartile", "median", "third_quartile", "max", "outliers")
    assert found["type"] == "box_and_whisker"
    assert fields(found, *names) == [
        ("a", 1, 2, 3, 4, 4, [50]),
        ("b", 7, 7, 7, 7, 7, []),
        ("c", 5, 5.5, 6, 6.5, 7, []),
    ]


def test_several_axes_make_a_superchart(chart):
    found = chart("""
figure = plt.figure(); figure.suptitle("All")
figure.add_subplot(221, title="a").plot([1, 2])
figure.add_subplot(222).imshow([[1]])
figure.add_subplot(223, projection="3d").plot([1, 2], [1, 2], [1, 2])""")
    assert (found["type"], found["title"]) == ("superchart", "All")
    assert fields(found, "type", "title") == [("line", "a"), ("unknown", None), ("unknown", None)]
