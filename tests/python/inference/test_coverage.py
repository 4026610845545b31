"""Seeded simulations: each kind of 95% interval covers at that rate. Each target is one sample."""

import gramfit as gf
import numpy as np
import pytest

SAMPLES = 1500


def assert_covers(interval, truth, most=0.975):
    """The standard error of a rate is 0.006, and robust errors are right only for many rows."""
    assert 0.925 <= np.mean((interval[0] < truth) & (truth < interval[1])) <= most


def slope_interval(fit):
    return [side[0] for side in fit.conf_int()]


@pytest.mark.parametrize("errors", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_independent_rows(errors, rng):
    x = rng.normal(size=(300, 1))
    noise = rng.normal(size=(300, SAMPLES)) * (1 if errors == "classical" else 0.5 + abs(x))
    assert_covers(slope_interval(gf.least_squares(x, x + noise, errors=errors)), 1)


@pytest.mark.parametrize("ways", [1, 2])
@pytest.mark.parametrize("absorbs", [False, True])
@pytest.mark.filterwarnings("ignore:the multi-way")
def test_clusters(ways, absorbs, rng):
    keys = np.divmod(np.arange(1600), 40)[:ways]
    z = rng.normal(size=(1600, 1))
    x = z + sum(rng.normal(size=(40, 1))[key] for key in keys) / 2
    noise = rng.normal(size=(1600, SAMPLES)) + sum(
        rng.normal(size=(40, SAMPLES))[key] * (1 + z / 2) for key in keys
    )
    fit = gf.least_squares(
        x, x + noise, errors=gf.Clustered(*keys), absorb=list(keys) if absorbs else None
    )
    assert_covers(slope_interval(fit), 1)


def test_series_in_a_panel(rng):
    values = rng.normal(size=(101, 20, 1 + SAMPLES))
    values = (values[1:] + 0.6 * values[:-1]).reshape(2000, -1)
    (time, firm), x = np.divmod(np.arange(2000), 20), values[:, :1]
    fit = gf.least_squares(
        x, x + values[:, 1:], absorb=firm, errors=gf.NeweyWest(8, time=time, by=firm)
    )
    assert_covers(slope_interval(fit), 1)


@pytest.mark.parametrize("estimator", [gf.least_squares, gf.bayes, gf.additive])
def test_new_rows_of_any_weight_after_a_few(estimator, rng):
    x, w = rng.normal(size=(60, 2)), rng.uniform(1, 20, 60)
    Y = 2 * x.sum(axis=1, keepdims=True) + rng.normal(size=(60, SAMPLES)) / np.sqrt(w)[:, None]
    fit = estimator(x[:8], Y[:8], weights=w[:8])
    assert_covers(fit.predict_interval(x[8:], weights=w[8:]), Y[8:])


@pytest.mark.parametrize("errors", ["classical", "HC1"])
def test_a_smooth_curve_on_average_over_its_rows(errors, rng):
    """A posterior's band allows for the bias of smoothing, and so is a little wide."""
    x = rng.normal(size=300)
    curve = np.sin(2 * x)[:, None]
    fit = gf.additive(x, curve + rng.normal(0, 0.5, (300, 100)), basis=gf.Smooth(), errors=errors)
    assert_covers(fit.predict_interval(x, noise=False), curve, most=0.985)


@pytest.mark.parametrize("window", [None, 200])
def test_rows_that_fade(window, rng):
    x = rng.normal(size=(600, 1))
    fits = gf.rolling(x, x + rng.normal(size=(600, SAMPLES)), window, halflife=30, stderr=True)
    slope, margin = fits.coef[299::60, 0], 2 * fits.stderr[299::60, 0]
    assert_covers((slope - margin, slope + margin), 1)
