"""The double moon as the textbook has it: stack (x₁, x₂, 1), solve for w, and draw the line."""

import gramfit as gf
import matplotlib.pyplot as plt
import numpy as np

X, t = gf.halfmoon(800, distance=1.0, seed=0)
Phi = np.column_stack([X, np.ones(len(X))])
fit = gf.ridge(Phi, t[:, None], lam=0.0, intercept=False)
print("w =", fit.coef.ravel())

x1 = np.array([-13.0, 23.0])
plt.scatter(X[:, 0], X[:, 1], c=t, cmap="coolwarm", s=8)
plt.plot(x1, gf.decision_line(fit, x1), color="black")
plt.savefig("textbook_moons.png")
print("saved textbook_moons.png")
