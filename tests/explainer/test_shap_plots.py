"""shap's own plots draw our result."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from explainer.oracle import on_frames, patients
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from fourier_shap import FourierShapExplainer
from fourier_shap._data.schema import Schema
from fourier_shap._data.tables import as_table
from fourier_shap._explanation import build_explanation

PLOTS = {
    "beeswarm": lambda e: shap.plots.beeswarm(e, show=False),
    "bar": lambda e: shap.plots.bar(e, show=False),
    "one bar": lambda e: shap.plots.bar(e[0], show=False),
    "waterfall": lambda e: shap.plots.waterfall(e[0], show=False),
    "scatter": lambda e: shap.plots.scatter(e[:, "smoker"], color=e[:, "bmi"], show=False),
    "heatmap": lambda e: shap.plots.heatmap(e, show=False),
    "force": lambda e: shap.plots.force(
        e[0], matplotlib=True, contribution_threshold=0, show=False
    ),
}


@pytest.fixture(scope="module", params=["binary", "multiclass"])
def explanation(request):
    X, y = patients(200)
    y = y if request.param == "binary" else X.work.astype(str).where(X.age > 40, "young")
    X.loc[0, ["smoker", "bmi"]] = float("nan")
    result = FourierShapExplainer(on_frames(LogisticRegression())).fit(X, y)(X[:60])
    return result if request.param == "binary" else result[:, :, "young"]


@pytest.mark.parametrize("plot", PLOTS)
def test_plot_shows_our_names(plot, explanation):
    PLOTS[plot](explanation)
    plt.gcf().canvas.draw()
    texts = " ".join(text.get_text() for text in plt.gcf().findobj(plt.Text))
    plt.close("all")
    assert "smoker" in texts
    assert "missing" in texts or plot in ("beeswarm", "bar", "heatmap")


N = 120
RNG = np.random.default_rng(5)
SIZES = ["small", "medium", "large"]
ORDERS = pd.DataFrame(
    {
        "size": pd.Categorical.from_codes(np.arange(N) % 4 - 1, SIZES, ordered=True),
        "placed": pd.Timestamp("2018-06-20") + pd.to_timedelta(np.arange(N) ** 2 // 9, unit="D"),
        "wait": pd.to_timedelta(np.arange(N) * 5, unit="min"),
        "shop": np.resize(np.array(["shop 20", "$5 to $9", "web", None], object), N),
        "paid": np.resize(["card", "cash", "card"], N),
        "price": RNG.normal(5000, 900, N).round(),
        "items": RNG.integers(1, 9, N),
        "north": np.resize([1, 0, 0], N),
        "south": np.resize([0, 1, 0], N),
    }
)
GROUPS = {"basket": ["price", "items"], "region": ["north", "south"], "till": ["shop", "paid"]}


def shown(background, rows=None, groups=None, alone=False):
    """An explanation of random values, as only its data and labels matter here."""
    background = as_table(background)
    schema = Schema.from_table(background, groups)
    table = background if rows is None else as_table(rows)
    values = np.random.default_rng(0).normal(size=(len(table), len(schema.players), 1))
    known = None if alone else background
    return build_explanation(values, 0 * values, np.zeros(1), schema, table, ["y0"], known)


def ticks(draw, axis):
    plt.figure()
    draw()
    plt.gcf().canvas.draw()
    drawn = getattr(plt.gcf().axes[0], axis)
    labels = [label.get_text().strip() for label in drawn.get_ticklabels()]
    texts = [labels[k] for k in np.argsort(drawn.get_ticklocs(), kind="stable")]
    plt.close("all")
    return texts


@pytest.mark.parametrize("alone", [False, True])
def test_an_axis_keeps_the_order_of_categories(alone):
    column = shown(ORDERS, alone=alone)[:, "size"]
    assert ticks(lambda: shap.plots.scatter(column, show=False), "xaxis") == [*SIZES, "missing"]


def test_the_explainer_numbers_labels_by_its_background():
    explainer = FourierShapExplainer(lambda D: D["items"], tol=None).fit(ORDERS[["paid", "items"]])
    assert [explainer(ORDERS[["paid", "items"]][k : k + 1]).data[0, 0] for k in (0, 1)] == [0, 1]


@pytest.mark.parametrize("alone", [False, True])
def test_dates_get_an_axis_of_years(alone):
    column = shown(ORDERS, alone=alone)[:, "placed"]
    assert_allclose(np.diff(column.data) * 365.2425, ORDERS.placed.diff().dt.days[1:], atol=1e-6)
    axis = ticks(lambda: shap.plots.scatter(column, show=False), "xaxis")
    assert {"2019", "2022"} <= set(axis)
    assert len(axis) < 12


@pytest.mark.parametrize(
    ("times", "places", "first"),
    [
        (pd.date_range("2024-05-03", periods=3, freq="4D"), [3, 7, 11], "2024-05-03"),
        (pd.date_range("2024-05-03", periods=3, freq="4D").date, [3, 7, 11], "2024-05-03"),
        (pd.period_range("2024-05-03", periods=3, freq="D"), [3, 4, 5], "2024-05-03"),
        (
            pd.date_range("2024-05-03 08:30", periods=3, freq="2h", tz="Asia/Tokyo"),
            [8.5, 10.5, 12.5],
            "2024-05-03 08:30:00",
        ),
        (pd.to_timedelta([90, 180, None], unit="min"), [1.5, 3, np.nan], "01:30:00"),
        (pd.to_timedelta([2, 5, 9], unit="D"), [2, 5, 9], "2 days"),
    ],
)
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_times_are_shown_in_a_unit_that_suits_them(times, places, first, container):
    frame = pd.DataFrame({"t": times})
    if container is pl.DataFrame:
        frame = pl.from_pandas(
            frame.assign(t=times.start_time) if hasattr(times, "asfreq") else frame
        )
    found = pickle.loads(pickle.dumps(shown(frame)))
    assert_allclose(found.data[:, 0], places)
    assert str(found.display_data[0, 0]) == first


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_a_row_is_shown_alike_in_every_batch(groups, alone):
    rows = ORDERS.copy()
    rows.loc[:2, "shop"], rows.loc[3, "south"] = ["new", "newer", "new"], 1
    whole = shown(ORDERS, rows, groups, alone)
    for k in range(8):
        one = shown(ORDERS, rows[k : k + 1], groups, alone)
        assert_array_equal(one.data[0], whole.data[k])
        assert list(map(str, one.display_data[0])) == list(map(str, whole.display_data[k]))
    labels = whole[:, "till" if groups else "shop"]
    assert len(set(labels.data)) == len(set(labels.display_data))


def test_polars_is_shown_as_pandas_is():
    frame = pl.from_pandas(ORDERS).with_columns(pl.col("size").cast(str).cast(pl.Enum(SIZES)))
    ours, theirs = shown(ORDERS, groups=GROUPS), shown(frame, groups=GROUPS)
    assert_array_equal(ours.data, theirs.data)
    assert_array_equal(ours.display_data.astype(str), theirs.display_data.astype(str))


@pytest.mark.parametrize("alone", [False, True])
def test_a_row_is_labelled_with_its_own_cells(alone):
    row = shown(ORDERS, groups=GROUPS, alone=alone)[4]
    assert set(ticks(lambda: shap.plots.waterfall(row, show=False), "yaxis")) >= {
        "missing = size",
        "2018-06-21 = placed",
        "00:20:00 = wait",
        "shop 20, cash = till",
        f"{ORDERS.price[4]:.0f}, {ORDERS['items'][4]} = basket",
        "south = region",
    }


def test_a_band_is_coloured_by_its_level_and_labelled_by_its_first_cells():
    curves = np.arange(50.0)[:, None] + np.arange(8) / 4
    found = shown(curves, groups={"band": range(8)})
    assert (np.diff(found.data[:, 0]) > 0).all()
    assert found.display_data[1, 0] == "1, 1.25, 1.5, …"


def test_labels_are_drawn_as_they_are_written():
    found = shown(ORDERS[["shop"]])
    assert list(found.display_data[:3, 0]) == list(ORDERS.shop[:3])
    bars = [ticks(lambda k=k: shap.plots.bar(found[k], show=False), "yaxis")[0] for k in (0, 1)]
    assert [text.split() for text in bars] == [
        ["shop", "20", "=", "shop"],
        [r"\$5", "to", r"\$9", "=", "shop"],
    ]


def test_the_background_is_read_once(monkeypatch):
    background, row = as_table(ORDERS), as_table(ORDERS[:1])
    schema, values = Schema.from_table(background, GROUPS), np.zeros((1, 6, 1))
    arguments = values, values, np.zeros(1), schema, row, ["y0"], background
    first = build_explanation(*arguments)
    monkeypatch.setattr(background, "column", None)
    assert_array_equal(build_explanation(*arguments).data, first.data)
