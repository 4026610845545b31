import runpy

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

X, t = gf.halfmoon(seed=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_boundary_is_where_the_fit_is_zero(ax):
    frame = pd.DataFrame(X, columns=["a", "b"])
    fit = gf.ridge(frame, t)
    assert gf.plot.decision_boundary(fit, frame[["b", "a"]], t, ax=ax) is ax
    assert_allclose(
        reference.ridge(X, t).predict(ax.collections[-1].get_paths()[0].vertices), 0, atol=1e-9
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_the_band_surrounds_the_curve(ax):
    fit = gf.bayes(X[:, 0], X, basis=gf.Polynomial(2), noise_var=4)
    assert gf.plot.fit_band(fit, X[:, 0], X, target=1, ax=ax) is ax
    x, edge = ax.collections[0].get_paths()[0].vertices.T
    assert_allclose(abs(edge - np.interp(x, *ax.lines[0].get_data())), 1.96 * 2, rtol=0.01)


@pytest.mark.parametrize(("draw", "shown"), [("coefficient_path", "path"), ("cv_curve", "scores")])
def test_curves_run_along_rising_lam(draw, shown, ax):
    fit = gf.ridge_cv(X, t, [1e5, 0, 1, np.inf, 10])
    assert getattr(gf.plot, draw)(fit, ax=ax) is ax
    assert_allclose(
        ax.lines[0].get_data(), [[1, 10, 1e5], getattr(fit, shown).reshape(5, -1)[[2, 4, 0], 0]]
    )
    with pytest.raises(TypeError, match="ridge_cv"):
        getattr(gf.plot, draw)(gf.ridge(X, t))


def test_residuals_stand_against_fitted_values():
    fitted = reference.ridge(X, t).predict(X)
    points = gf.plot.residuals(gf.ridge(X, t), X, t).collections[0].get_offsets()
    assert_allclose(points, np.column_stack([fitted, t - fitted]), atol=1e-12)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (False, True), (1, 2), (-7, -3), (-1, 9)])
def test_the_boundary_lies_midway_between_any_two_labels(low, high, ax):
    labels = np.where(t > 0, high, low)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(note="unread")
    fit = gf.ridge(frame, labels, basis=gf.Linear().on(["a", "b"]))
    gf.plot.decision_boundary(fit, frame, labels, ax=ax)
    curve = ax.collections[-1].get_paths()[0].vertices
    assert_allclose(reference.ridge(X, labels).predict(curve), (low + high) / 2)
    assert_allclose(ax.collections[1].get_offsets(), X[t > 0])
    with pytest.raises(ValueError, match="3 different labels"):
        gf.plot.decision_boundary(fit, frame, np.arange(len(t)) % 3, ax=ax)


def test_plots_take_a_named_target_and_leave_out_gaps():
    frame = pl.DataFrame({"x": [1, 2, None, 4, 5], "y": [1.0, None, 3, 5, 4]})
    fit = gf.least_squares(frame, "y", missing="drop")
    for draw in (gf.plot.fit_band, gf.plot.residuals):
        points = draw(fit, frame, "y", ax=Figure().subplots()).collections[-1].get_offsets()
        assert np.ma.compress_rows(points).shape == (3, 2)


def shops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(300, 3)), columns=["a", "b", "c"])
    frame["shop"] = rng.choice(["x", "y", "z"], 300)
    return frame.assign(y=np.sin(6 * frame.a) + (frame.shop == "y") + rng.normal(0, 0.2, 300))


def test_effects_draws_a_curve_points_and_a_contour():
    frame, smooth, shop = shops(), gf.Smooth(6), gf.Categorical().on("shop")
    basis = smooth.on("a") + shop.shrunk() + smooth.on("b") * smooth.on("c")
    fit = gf.additive(frame, "y", basis=basis)
    curve, points, contour = gf.plot.effects(fit, frame, "y", ax=Figure().subplots(1, 3))
    Phi, weights = reference.smooth(frame.a, 6)[0], fit.coef[:6]
    grid, drawn = curve.lines[0].get_data()
    assert_allclose(drawn, (reference.smooth(grid, 6)[0] - Phi.mean(axis=0)) @ weights, atol=1e-12)
    band, residuals = curve.collections
    top = drawn + stats.t.ppf(0.975, 300 - fit.edf) * fit.terms[0].effect_std(
        pd.DataFrame({"a": grid})
    )
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())
    expected = frame.y - fit.predict(frame) + (Phi - Phi.mean(axis=0)) @ weights
    assert_allclose(residuals.get_offsets()[:, 1], expected, atol=1e-12)
    assert [label.get_text() for label in points.get_xticklabels()] == ["x", "y", "z"]
    assert_allclose(points.lines[0].get_ydata().astype(float), fit.coef[6:9])
    places = points.collections[-1].get_offsets()[:, 0].round()
    assert list(places) == list(frame.shop.map({"x": 0, "y": 1, "z": 2}))
    assert (contour.get_xlabel(), contour.get_ylabel()) == ("b", "c")


@pytest.mark.parametrize("estimator", [gf.least_squares, gf.ridge, gf.bayes])
def test_effects_draws_any_fit_and_needs_no_data(estimator):
    frame = shops()
    spline = gf.BSpline([0, 0.5, 1]).on("a") * gf.Categorical().on("shop")
    fit = estimator(frame, "y", basis=spline + gf.Linear().on("b"))
    curves, line = gf.plot.effects(fit, ax=Figure().subplots(2))
    assert [text.get_text() for text in curves.get_legend().get_texts()] == ["x", "y", "z"]
    assert len(curves.collections) == (0 if estimator is gf.ridge else 3)
    assert line.get_ylabel() == "coefficient"
    (line,) = gf.plot.effects(fit, frame, terms=["b"], ax=Figure().subplots())
    x, effect = line.lines[0].get_data()
    assert_allclose(effect, (x - frame.b.mean()) * fit.coef[-1])
    with pytest.raises(ValueError, match="choose from 'bspline"):
        gf.plot.effects(fit, terms=["c"])


def drawn_colours(ax):
    """Those of the lines that hold something, and of the markers, bands and contours."""
    colours = [line.get_color() for line in ax.lines if len(line.get_xdata())]
    for each in ax.collections:
        colours += [*each.get_facecolor(), *each.get_edgecolor()]
    return {to_rgb(colour) for colour in colours}


def entries(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def additive(basis):
    return gf.additive(shops(), "y", basis=basis), shops(), "y"


PLOTS = {
    "decision_boundary": lambda: (gf.ridge(X, t), X, t),
    "fit_band": lambda: (gf.bayes(X[:, 1], t), X[:, 1], t),
    "coefficient_path": lambda: (gf.lasso_cv(X, t),),
    "cv_curve": lambda: (gf.ridge_cv(X, t),),
    "residuals": lambda: (gf.ridge(X, t), X, t),
    "diagnostics": lambda: (gf.least_squares(X, t), X, t),
    "effects of a curve": lambda: additive(gf.Smooth().on("a")),
    "effects of levels": lambda: additive(gf.Categorical().on("shop")),
    "effects of a surface": lambda: additive(gf.Smooth(5).on("a") * gf.Smooth(5).on("b")),
}


@pytest.mark.parametrize("name", PLOTS)
def test_two_fits_share_axes_in_their_own_colours_and_labels(name, ax):
    draw, arguments = getattr(gf.plot, name.split()[0]), PLOTS[name]()
    draw(*arguments, ax=ax, color="purple", label="first")
    draw(*arguments, ax=ax, color=(0.1, 0.6, 0.2), label="second")
    assert drawn_colours(ax) >= {to_rgb("purple"), (0.1, 0.6, 0.2)}
    assert {"first", "second"} <= set(entries(ax))
    assert len(set(entries(ax))) == len(entries(ax))


@pytest.mark.parametrize("name", ["fit_band", "cv_curve", "residuals", "effects of a curve"])
def test_a_second_fit_takes_the_next_colour(name, ax):
    for _ in range(2):
        getattr(gf.plot, name.split()[0])(*PLOTS[name](), ax=ax)
    assert drawn_colours(ax) >= {to_rgb("C0"), to_rgb("C1")}


def test_the_demos_panels_have_one_size_and_scale(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["gramfit", "--plot", str(tmp_path / "moons.png")])
    runpy.run_module("gramfit", run_name="__main__")
    left, right = pyplot.gcf().axes
    assert (left.get_xlim(), left.get_ylim()) == (right.get_xlim(), right.get_ylim())
    assert_allclose(left.get_position().size, right.get_position().size)
    assert left.get_aspect() == right.get_aspect() == 1


def test_names_from_the_data_stay_text():
    frame = shops().rename(columns={"a": "$_a_$"})
    frame["shop"] = frame.shop.map({"x": "$5-$9", "y": "_other", "z": "z"})
    basis = gf.Linear().on("$_a_$") * gf.Categorical().on("shop")
    (ax,) = gf.plot.effects(gf.ridge(frame, "y", basis=basis), frame, ax=Figure().subplots())
    path = gf.plot.coefficient_path(gf.ridge_cv(frame, "y", basis=basis), ax=Figure().subplots())
    alone = gf.ridge(frame, "y", basis=gf.Linear().on("$_a_$"))
    band = gf.plot.fit_band(alone, frame, "y", ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$5-$9", "_other", "z"]
    for each in (ax, path, band):
        each.figure.draw_without_rendering()
        texts = [each.title, each.xaxis.label, *each.get_legend().get_texts()]
        assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())


@pytest.mark.parametrize("degree", [1, 2])
def test_a_line_or_polynomial_and_its_band_are_centred(degree, rng):
    year = rng.uniform(2000, 2020, 400)
    t = 0.1 * year + rng.normal(size=400)
    fit = gf.least_squares(year, t, basis=gf.Polynomial(degree))
    (ax,) = gf.plot.effects(fit, year, t, ax=Figure().subplots())
    Phi = np.vander(year - 2010, degree + 1, increasing=True)[:, 1:]
    want, last = reference.least_squares(Phi, t), Phi[year.argmax()] - Phi.mean(axis=0)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(last @ want.coef)
    band, points = ax.collections[0].get_paths()[0].vertices, ax.collections[1].get_offsets()
    width = np.ptp(band[band[:, 0] == year.max(), 1])
    assert width == pytest.approx(2 * 1.966 * np.sqrt(last @ want.cov @ last), rel=1e-3)
    assert_allclose(points[:, 1], t - t.mean(), atol=1e-8)


def test_surfaces_and_grids_have_a_colour_bar_and_show_only_the_data(rng):
    frame = pd.DataFrame({"a": rng.uniform(size=4000), "y": rng.normal(size=4000)})
    frame = frame.assign(b=frame.a + rng.uniform(0, 0.1, 4000), g=frame.a > 0.3, h=frame.a > 0.6)
    surface = gf.Polynomial(2).on("a") * gf.Polynomial(2).on("b")
    grid = gf.Categorical().on("g") * gf.Categorical().on("h")
    figure = Figure()
    fit = gf.ridge(frame, "y", basis=surface + grid)
    left, right = gf.plot.effects(fit, frame, ax=figure.subplots(2))
    assert len(figure.axes) == 4
    corners = np.vstack([path.vertices for path in left.collections[0].get_paths()])
    assert np.abs(corners[:, 1] - corners[:, 0] - 0.05).max() < 0.2
    assert right.images[0].get_array().mask.tolist() == [[False, False], [True, False]]


def test_rows_that_the_fit_left_out_may_have_unknown_levels():
    frame = shops().astype({"shop": str}).assign(w=1.0)
    frame.loc[0, ["shop", "y"]] = "rare", np.nan
    frame.loc[1, ["shop", "w"]] = "odd", 0.0
    basis = gf.Categorical().on("shop")
    fit = gf.least_squares(frame, "y", basis=basis, weights="w", missing="drop")
    for plot in (gf.plot.residuals, gf.plot.effects):
        ax = np.ravel(plot(fit, frame, "y", ax=Figure().subplots()))[0]
        assert len(ax.collections[-1].get_offsets()) == len(frame) - 2


def test_a_logistic_boundary_is_at_even_odds_and_names_its_classes(ax):
    points, signs = gf.halfmoon(distance=-4, seed=0)
    labels = np.where(signs > 0, "_up$", "down")
    gf.plot.decision_boundary(gf.glm(points, labels, "binomial"), points, labels, ax=ax)
    vertices = ax.collections[-1].get_paths()[0].vertices
    assert_allclose(reference.glm(points, signs < 0, "binomial").predict(vertices), 0.5, atol=1e-3)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [" down", r" _up\$"]


def test_counts_are_drawn_as_means_and_their_effects_on_the_scale_of_the_link(rng):
    frame = pd.DataFrame({"x": rng.uniform(0, 2, 300)})
    frame["y"] = rng.poisson(np.exp(frame.x))
    fit, expected = gf.glm(frame, "y", "poisson"), reference.glm(frame.x, frame.y, "poisson")
    grid, curve = gf.plot.fit_band(fit, frame, "y", ax=Figure().subplots()).lines[0].get_data()
    assert_allclose(curve, expected.predict(grid))
    panel = np.ravel(gf.plot.effects(fit, frame, "y", ax=Figure().subplots()))[0]
    grid, curve = panel.lines[0].get_data()
    assert_allclose(np.diff(curve) / np.diff(grid), expected.coef[0])
    points = gf.plot.residuals(fit, frame, "y", ax=Figure().subplots()).collections[-1]
    assert_allclose(points.get_offsets()[:, 1], frame.y - expected.predict(frame.x), atol=1e-9)
