import itertools
import pickle
from functools import partial

import gramfit as gf
import gramfit.sklearn as adapters
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.RankWarning")

RNG = np.random.default_rng(8)
X = RNG.standard_normal((90, 4)) + 1
Y = X @ RNG.standard_normal((4, 2)) * [0.2, 1] + RNG.standard_normal((90, 2))
y, w = Y[:, 0], RNG.uniform(0.5, 3, 90)
ALPHAS = np.logspace(-2, 3, 12)
ALL = [getattr(adapters, name)() for name in adapters.__all__]


@parametrize_with_checks(ALL)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, w])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "arguments", "target"),
    [
        *(("LinearRegression", {}, t) for t in (y, Y, Y[:, :1])),
        *(("Ridge", {"alpha": 3.0}, t) for t in (y, Y[:, :1])),
        ("Ridge", {"alpha": np.array([0.1, 50])}, Y),
        *(("RidgeCV", {"alphas": ALPHAS}, t) for t in (y, Y)),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}, Y),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, Y),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 4}, Y),
        ("RidgeCV", {"alphas": ALPHAS, "cv": KFold(3, shuffle=True, random_state=0)}, y),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_mean_absolute_error"}, y),
        ("LinearRegression", {"positive": True}, Y),
        *(("Lasso", {"alpha": 0.1, "tol": 1e-14}, t) for t in (y, Y, Y[:, :1])),
        ("ElasticNet", {"alpha": 0.1, "positive": True, "tol": 1e-14}, Y),
        ("LassoCV", {"tol": 1e-14, "cv": 4}, Y[:, 1]),
        ("ElasticNetCV", {"tol": 1e-14, "l1_ratio": [0.2, 0.9], "alphas": ALPHAS / 100}, y),
        ("RidgeClassifierCV", {"alphas": ALPHAS}, y > 0),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "cv": 3}, X[:, :3].argmax(axis=1)),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "scoring": "accuracy"}, X[:, :3].argmax(axis=1)),
        ("RidgeClassifier", {}, (y > 0).astype(np.uint8)),
        (
            "RidgeClassifier",
            {"class_weight": "balanced"},
            np.array(list("abc"))[X[:, :3].argmax(axis=1)],
        ),
        ("RidgeClassifier", {}, (Y > 0).astype(int)),
    ],
)
def test_the_answers_are_scikit_learns(name, arguments, target, fit_intercept, weights):
    ours, peer = (
        getattr(module, name)(fit_intercept=fit_intercept, **arguments).fit(X, target, weights)
        for module in (adapters, linear_model)
    )
    for attribute in ("coef_", "intercept_", "alpha_", "best_score_", "cv_results_", "mse_path_"):
        if hasattr(peer, attribute):
            got, want = (np.asarray(getattr(model, attribute)) for model in (ours, peer))
            assert (got.shape, got.dtype) == (want.shape, want.dtype), attribute
            assert_allclose(got, want, rtol=1e-8, err_msg=attribute)
    compare = assert_array_equal if name == "RidgeClassifier" else assert_allclose
    compare(ours.predict(X), peer.predict(X))


def test_a_scorer_judges_the_held_out_predictions():
    ours, peer = (m.RidgeCV(ALPHAS, scoring="r2").fit(X, y) for m in (adapters, linear_model))
    assert_allclose([ours.alpha_, ours.best_score_], [peer.alpha_, peer.best_score_], rtol=1e-8)


def test_bayesian_ridge_is_scikit_learns_without_its_hyperpriors():
    exact = {
        "alpha_1": 0,
        "alpha_2": 0,
        "lambda_1": 0,
        "lambda_2": 0,
        "tol": 1e-14,
        "fit_intercept": False,
    }
    ours, peer = (m.BayesianRidge(**exact).fit(X, y, w) for m in (adapters, linear_model))
    for name in ("coef_", "alpha_", "lambda_", "sigma_"):
        assert_allclose(getattr(ours, name), getattr(peer, name), rtol=1e-8, err_msg=name)
    assert_allclose(ours.predict(X, return_std=True), peer.predict(X, return_std=True), rtol=1e-8)


@pytest.mark.parametrize("model", ALL)
def test_pipelines_searches_and_pickles(model):
    target = y > 0 if is_classifier(model) else np.exp(y)
    step = type(model).__name__.lower()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), clone(model)),
        {f"{step}__basis": [None, gf.Polynomial(2)]},
        n_jobs=2,
        error_score="raise",
    )
    assert_array_equal(
        pickle.loads(pickle.dumps(search.fit(X, target))).predict(X), search.predict(X)
    )


def test_float32_frames_and_named_bases():
    frame = pd.DataFrame(X, columns=list("abcd"), dtype=np.float32)
    model = adapters.Ridge(basis=gf.Polynomial(2).on("c")).fit(frame, y)
    assert list(model.feature_names_in_) == list("abcd")
    assert model.coef_.dtype == model.predict(frame).dtype == np.float32
    assert_allclose(
        model.coef_, reference.ridge(reference.polynomial(frame["c"], 2), y).coef, rtol=1e-6
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("dcba")])


@pytest.mark.parametrize(
    "model", [adapters.Lasso(-1), adapters.BayesianRidge(alpha_1=2), adapters.Ridge(-1)]
)
def test_what_would_change_the_answer_is_refused(model):
    with pytest.raises(ValueError, match="alpha"):
        model.fit(X, y)


@pytest.mark.parametrize("copies", [1, 40])
def test_held_out_predictions_are_those_of_refits(copies):
    inputs = np.random.default_rng(copies).standard_normal((30, 4 * copies))
    inputs[7, 0] = 1e9 if copies == 1 else 1
    weights, alphas = np.where(np.arange(30) == 3, 0, w[:30]), [0.0, 0.5, 40.0][copies > 1 :]
    model = adapters.RidgeCV(alphas, scoring="r2", store_cv_results=True).fit(
        inputs, Y[:30], weights
    )
    for i, j in itertools.product(range(30), range(len(alphas))):
        others = np.where(np.arange(30) == i, 0, weights)
        unit = np.abs(inputs[others > 0]).max(axis=0)  # It keeps the reference well-conditioned.
        refit = reference.ridge(
            inputs / unit, Y[:30], alphas[j], weights=others, penalty=unit**-2.0
        )
        assert_allclose(model.cv_results_[i, :, j], refit.predict(inputs / unit)[i], rtol=1e-6)


def test_a_keyword_that_nothing_takes_is_refused():
    with pytest.raises(ValueError, match="unknown keyword 'sample_weights'"):
        adapters.RidgeCV().fit(X, y, sample_weights=w)
    with pytest.raises(ValueError, match="groups is given but cv is 3"):
        adapters.RidgeCV(cv=3).fit(X, y, groups=w)
    with (
        config_context(enable_metadata_routing=True),
        pytest.raises(TypeError, match="sample_weights"),
    ):
        adapters.RidgeCV().fit(X, y, sample_weights=w)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_metadata_reaches_the_scorer_and_the_splitter(cv, weighted):
    groups = {} if cv is None else {"groups": np.arange(90) % 7}
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=weighted)
        ours, peer = (
            make_pipeline(
                m.RidgeCV(ALPHAS, scoring=scorer, cv=cv).set_fit_request(sample_weight=True)
            ).fit(X, y, sample_weight=w, **groups)[-1]
            for m in (adapters, linear_model)
        )
    assert_allclose([ours.alpha_, ours.best_score_], [peer.alpha_, peer.best_score_], rtol=1e-8)


def test_ransac_takes_the_adapter_as_it_takes_scikit_learns():
    ours, peer = (
        linear_model.RANSACRegressor(m.LinearRegression(), random_state=0).fit(
            X, y + 50 * (w > 2.8)
        )
        for m in (adapters, linear_model)
    )
    assert_allclose(ours.estimator_.coef_, peer.estimator_.coef_)


@pytest.mark.parametrize("selector", [SelectFromModel, partial(RFE, n_features_to_select=1)])
def test_feature_selectors_rank_columns_or_refuse_a_basis(selector):
    for basis in (None, gf.Polynomial(1)):
        assert selector(adapters.Ridge(basis=basis)).fit(X, X[:, 2]).get_support(True) == [2]
    with pytest.raises(ValueError, match="importance_getter"):
        selector(adapters.Ridge(basis=gf.Linear().on([3, 2, 1, 0]))).fit(X, y).get_support()


def test_coefficients_that_could_pass_for_columns_have_another_name():
    model = adapters.Ridge(basis=gf.Linear().on([3, 2, 1, 0])).fit(X, y)
    with pytest.raises(AttributeError, match="read basis_coef_"):
        _ = model.coef_
    assert_allclose(model.basis_coef_, linear_model.Ridge().fit(X, y).coef_[::-1])


def test_a_frame_without_string_names_goes_by_position():
    frame = pd.DataFrame({0: X[:, 0], 1: X[:, 1] > 1, 2: np.arange(90), 3: "unread"})
    model = adapters.Ridge(basis=gf.Linear().on([0, 1, 2])).fit(frame, y)
    numbers = np.column_stack([X[:, 0], X[:, 1] > 1, np.arange(90)])
    assert_allclose(
        model.predict(frame.set_axis([7, 5, 3, 1], axis=1)),
        reference.ridge(numbers, y).predict(numbers),
    )


@pytest.mark.parametrize("form", ["category", "text", "objects"])
def test_categories_reach_the_fit(form):
    frame = pd.DataFrame({"x": X[:, 0], "c": np.array(list("abc"))[X[:, :3].argmax(axis=1)]})
    Phi = np.column_stack([frame.x, reference.categorical(frame.c)])
    basis = None if form == "category" else gf.Linear().on(0) + gf.Categorical().on(1)
    data = (
        frame.to_numpy()
        if form == "objects"
        else frame
        if basis
        else frame.astype({"c": "category"})
    )
    model = pickle.loads(pickle.dumps(clone(adapters.Ridge(basis=basis)).fit(data, y)))
    assert_allclose(model.predict(data), reference.ridge(Phi, y).predict(Phi))
    scored = adapters.RidgeCV(basis=basis, store_cv_results=True).fit(data, y)
    assert_allclose(
        scored.cv_results_.mean(axis=0), reference.ridge_cv(Phi, y, scored.alphas).scores
    )


def test_the_additive_regressor_works_in_a_search_and_gives_bands():
    bases = [gf.Linear(), gf.Smooth(8)]
    target = np.sin(2 * X[:, 0]) + 0.1 * y
    search = GridSearchCV(adapters.AdditiveRegressor(), {"basis": bases}, cv=3)
    model = search.fit(X, target, sample_weight=w).best_estimator_
    assert (model.basis, model.lams_.shape, len(model.terms_)) == (bases[1], (4,), 4)
    fit = gf.additive(X, target, basis=bases[1], weights=w)
    assert_allclose(model.predict(X, return_std=True), (fit.predict(X), fit.predict_std(X)))


@pytest.mark.parametrize("targets", [(), (2,)])
def test_changing_the_coefficients_changes_the_predictions(targets, rng):
    X = rng.normal(size=(30, 3))
    model = gf.sklearn.Ridge().fit(X, rng.normal(size=(30, *targets)))
    model.coef_[..., 1] = 0
    model.intercept_ += 10
    assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_)


def test_a_level_that_a_training_fold_lacks_is_known_from_its_dtype():
    frame = pd.DataFrame({"x": X[:, 0], "place": pd.Categorical(["isle", *"ns" * 44, "n"])})
    ours = adapters.Ridge().fit(frame[1:], y[1:])
    peer = linear_model.Ridge().fit(pd.get_dummies(frame)[1:], y[1:])
    assert_allclose(ours.predict(frame), peer.predict(pd.get_dummies(frame)))


@pytest.mark.parametrize("weights", [None, w])
@pytest.mark.parametrize(
    ("name", "arguments", "target"),
    [
        ("LogisticRegression", {"C": 0.3}, np.where(y > y.mean(), "up", "down")),
        ("LogisticRegression", {"C": np.inf, "class_weight": "balanced"}, y > 0.5),
        ("LogisticRegression", {"C": 0.2, "l1_ratio": 0.7, "solver": "saga"}, y > 0),
        ("PoissonRegressor", {"alpha": 0.2}, np.floor(np.exp(y))),
        ("GammaRegressor", {"fit_intercept": False}, np.exp(y)),
        ("TweedieRegressor", {"power": 1.4, "alpha": 0}, np.floor(np.exp(y))),
        ("TweedieRegressor", {}, y),
    ],
)
def test_the_generalized_models_are_scikit_learns(name, arguments, target, weights):
    arguments = {"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 10_000} | arguments
    ours, peer = (getattr(module, name)(**arguments) for module in (adapters, linear_model))
    # Before version 1.8, scikit-learn ignores l1_ratio unless the penalty is named too.
    if "l1_ratio" in arguments and peer.get_params().get("penalty") == "l2":
        peer.set_params(penalty="elasticnet")
    ours.fit(X, target, weights)
    peer.fit(X, target, weights)
    for field in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, field)) == np.shape(getattr(peer, field))
        assert_allclose(getattr(ours, field), getattr(peer, field), atol=1e-7)
    method = "predict_proba" if is_classifier(ours) else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), rtol=1e-6)
    assert ours.score(X, target) == pytest.approx(peer.score(X, target))
