"""Bayesian curve fitting, after section 1.2.6 of Bishop's PRML.

Ten noisy points of sin 2πx, a polynomial of degree 9, and that section's precisions.
"""

import gramfit as gf
import matplotlib.pyplot as plt
import numpy as np

x = np.linspace(0, 1, 10)
t = np.sin(2 * np.pi * x) + np.random.default_rng(0).normal(0, 0.3, len(x))
basis = gf.Constant() + gf.Polynomial(9)
posterior = gf.bayes(x, t, basis=basis, noise_var=1 / 11.1, prior_var=1 / 5e-3)
print(posterior)

ax = gf.plot.fit_band(posterior, x, t)
grid = np.linspace(0, 1, 200)
ax.plot(grid, np.sin(2 * np.pi * grid), "C2--", label="sin 2πx")
ax.plot(grid, gf.least_squares(x, t, basis=basis).predict(grid), "C3:", label="maximum likelihood")
ax.set_ylim(-2, 2)
ax.legend()
plt.savefig("curve_fit.png")
print("saved curve_fit.png")
