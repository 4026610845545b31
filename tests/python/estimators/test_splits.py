"""Splitters and (train, test) pairs for cv."""

import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from sklearn import model_selection as ms

pytestmark = pytest.mark.filterwarnings("ignore:the best lam")

LAMS = [0.01, 3.0, 300.0]
N = 90
DRAWS = np.random.default_rng(1).integers(0, N, (4, N))
SPLITS = {
    "forward": ms.TimeSeriesSplit(4),
    "sliding, with a gap": ms.TimeSeriesSplit(3, gap=5, max_train_size=20),
    "shuffled": ms.KFold(4, shuffle=True, random_state=0),
    "overlapping in many ways": ms.ShuffleSplit(25, test_size=0.4, random_state=0),
    "one": [(range(60), range(70, 80))],
    "bootstrap": [(rows, np.setdiff1d(np.arange(N), rows)) for rows in DRAWS],
    "masks": [(np.arange(N) % 3 > 0, np.arange(N) % 3 == 0)],
}


def data(targets=()):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 4))
    y = X @ rng.normal(size=(4, *targets)) + rng.normal(size=(N, *targets))
    return X, y, rng.integers(0, 4, N).astype(float)


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("precision", ["auto", "extended"])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_scores_are_those_of_refitting(name, precision, targets):
    X, y, weights = data(targets)
    basis = gf.Polynomial(2)
    fit = gf.ridge_cv(
        X, y, LAMS, cv=SPLITS[name], basis=basis, weights=weights, precision=precision
    )
    expected = reference.ridge_cv(
        reference.polynomial(X, 2), y, LAMS, cv=SPLITS[name], weights=weights
    )
    np.testing.assert_allclose(fit.scores, expected.scores, rtol=1e-9)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-9)


def test_forward_splits_read_each_row_once():
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(60_000, 2)), rng.normal(size=60_000), []
    basis = gf.Custom(lambda block: (rows.append(len(block)), block)[1], "counted")
    gf.ridge_cv(X, y + X[:, 0], cv=ms.TimeSeriesSplit(8).split(X), basis=basis)
    assert 60_000 <= sum(rows) < 61_000


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([], "no splits"),
        ([([0, 1], [N])], f"split 0 of cv has the test row {N}; give row numbers from 0"),
        ([([0, 1], [2]), ([-1], [2])], "split 1 of cv has the training row -1"),
        ([([0.5], [2])], "training row 0.5"),
        ([([], [2])], "at least one row number"),
        ([([0], [2]), 7], "cv holds 7"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        gf.ridge_cv(*data()[:2], cv=cv)
