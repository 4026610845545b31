"""Fit the double moon and draw the decision boundary."""

import argparse
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gramfit as gf

from ._input.arrays import Array

__all__: list[str] = []


class _Result(NamedTuple):
    title: str
    fit: gf.Fit
    X: Array
    t: Array


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m gramfit", description=__doc__)
    add = parser.add_argument
    add("--distance", type=float, help="between the moons (default: both 1 and -4)")
    add("--radius", type=float, default=10.0, help="of each moon (default: 10)")
    add("--width", type=float, default=6.0, help="of each moon (default: 6)")
    add("--samples", type=int, default=800, help="of both moons together (default: 800)")
    add("--seed", type=int, default=0, help="of the sample (default: 0)")
    add(
        "--basis",
        choices=["linear", "polynomial", "gaussian"],
        default="linear",
        help="a line, a quintic, or an 8 x 5 grid of Gaussians (default: linear)",
    )
    add(
        "--method", choices=["ml", "ridge", "map"], help="default: ridge if --lam is given, else ml"
    )
    add(
        "--lam",
        type=float,
        help="the penalty (default: by cross-validation for ridge, by the evidence for map)",
    )
    add("--plot", type=Path, metavar="FILE", help="save the picture here instead of showing it")
    return parser


def _basis(args: argparse.Namespace, X: Array) -> gf.Basis:
    if args.basis != "gaussian":
        return gf.Linear() if args.basis == "linear" else gf.Polynomial(5)
    x1, x2 = (np.linspace(x.min(), x.max(), count) for x, count in zip(X.T, (8, 5), strict=True))
    return gf.Gaussian([(a, b) for a in x1 for b in x2], args.radius / 2)


def _fit(method: str, lam: float | None, basis: gf.Basis, X: Array, t: Array) -> gf.Fit:
    if method == "ml":
        return gf.least_squares(X, t, basis=basis)
    if method == "ridge":
        return gf.ridge_cv(X, t, basis=basis) if lam is None else gf.ridge(X, t, lam, basis=basis)
    if lam is None:
        return gf.bayes(X, t, basis=basis)
    return gf.bayes(X, t, basis=basis, noise_var=1.0, prior_var=1 / lam if lam else np.inf)


def _run(args: argparse.Namespace, distance: float) -> _Result:
    X, t = gf.halfmoon(
        args.samples, radius=args.radius, width=args.width, distance=distance, seed=args.seed
    )
    basis = _basis(args, X)
    start = time.perf_counter()
    fit = _fit(args.method, args.lam, basis, X, t)
    seconds = time.perf_counter() - start
    errors = np.mean((fit.predict(X) > 0) != (t > 0))
    coef = " ".join(f"{w:.6g}" for w in fit.coef)
    print(f"distance {distance:g}: {args.method}, {args.basis} basis, {len(t)} samples")
    print(textwrap.fill(coef, 100, initial_indent="  coefficients  ", subsequent_indent=" " * 16))
    print(f"  intercept     {fit.intercept:.6g}")
    print(f"  lambda        {getattr(fit, 'lam', 0):.6g}")
    print(f"  error rate    {errors:.2%}")
    print(f"  time          {1e3 * seconds:.3f} ms, instruction set {fit.report.isa}")
    return _Result(f"distance {distance:g}: {errors:.2%} errors", fit, X, t)


def _draw(results: list[_Result], path: Path | None) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(
        1, len(results), figsize=(5.5 * len(results), 4.7), squeeze=False, layout="constrained"
    )
    points = np.concatenate([result.X for result in results])
    margin = 0.08 * np.ptp(points, axis=0) + 0.5
    across, up = zip(points.min(axis=0) - margin, points.max(axis=0) + margin, strict=True)
    for ax, result in zip(axes[0], results, strict=True):
        ax.set(title=result.title, aspect="equal", xlim=across, ylim=up)
        gf.plot.decision_boundary(result.fit, result.X, result.t, ax=ax)
    if path is None and figure.canvas.required_interactive_framework:
        pyplot.show()
        return
    path = (path or Path("halfmoon.png")).resolve()
    path = path if path.suffix else path.with_suffix(".png")
    figure.savefig(path)
    print(f"saved the picture to {path}")


def _main() -> None:
    parser = _parser()
    args = parser.parse_args()
    args.method = args.method or ("ml" if args.lam is None else "ridge")
    if args.lam is not None and not args.lam >= 0:
        parser.error(f"--lam is {args.lam:g}; it must be from 0 to inf")
    if args.method == "ml" and args.lam:
        parser.error("--method ml has no penalty; drop --lam, or choose ridge or map")
    if args.samples < 1:
        parser.error(f"--samples is {args.samples}; ask for at least one")
    try:
        results = [
            _run(args, d) for d in ([1.0, -4.0] if args.distance is None else [args.distance])
        ]
        gf.plot  # noqa: B018 (importing it explains a missing extra)
        _draw(results, args.plot)
    except ImportError as error:
        print(f"no picture: {error}", file=sys.stderr)
        sys.exit(args.plot is not None)
    except (ValueError, OSError, MemoryError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    _main()
