"""A P-spline: many B-splines, a penalty on their second differences, and λ chosen by GCV."""

import gramfit as gf
import matplotlib.pyplot as plt
import numpy as np

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 300)
y = np.sin(x**1.4 / 2) + rng.normal(0, 0.3, len(x))

knots = np.linspace(0, 10, 40)
penalty = gf.difference_penalty(len(knots) + 2)
fit = gf.ridge_cv(x, y, basis=gf.BSpline(knots), penalty=penalty, cv="gcv")
print(fit, f"with {fit.effective_df[fit.scores.argmin()]:.1f} effective degrees of freedom")

_, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
gf.plot.fit_band(fit, x, y, ax=axes[0, 0])
gf.plot.residuals(fit, x, y, ax=axes[0, 1])
gf.plot.cv_curve(fit, ax=axes[1, 0])
gf.plot.coefficient_path(fit, ax=axes[1, 1])
plt.savefig("p_spline.png")
print("saved p_spline.png")
