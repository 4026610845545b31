"""scikit-learn estimators on gramfit's kernel. Needs the extra ``sklearn``.

Each takes the arguments of the estimator that it stands in for, and also ``basis``.
"""

from .._extras import needs_extra as _needs_extra

with _needs_extra("sklearn"):
    from ._additive import AdditiveRegressor
    from ._bayesian import BayesianRidge
    from ._glm import GammaRegressor, PoissonRegressor, TweedieRegressor
    from ._lasso import ElasticNet, Lasso
    from ._lasso_cv import ElasticNetCV, LassoCV
    from ._logistic import LogisticRegression
    from ._ridge import LinearRegression, Ridge, RidgeClassifier
    from ._ridge_cv import RidgeClassifierCV, RidgeCV

__all__ = [
    "AdditiveRegressor",
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "TweedieRegressor",
]
