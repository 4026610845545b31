"""Monthly CO₂ at Mauna Loa as a cubic trend in raw years plus Fourier seasons.

The record is by Pieter Tans (NOAA) and Ralph Keeling (Scripps).
"""

import argparse

import gramfit as gf
import matplotlib.pyplot as plt
import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", help="co2-mm-mlo.csv: a header, then date, decimal year, ppm, ...")
year, ppm = np.loadtxt(parser.parse_args().csv, delimiter=",", skiprows=1, usecols=(1, 2)).T
measured = ppm > 0  # Missing months are negative.

fit = gf.least_squares(year, ppm, basis=gf.Polynomial(3) + gf.Fourier(1.0, 2), weights=measured)
print(fit.summary())

_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for ax, rows in zip(axes, (measured, measured & (year > year.max() - 5)), strict=True):
    gf.plot.fit_band(fit, year[rows], ppm[rows], ax=ax).set(xlabel="year", ylabel="CO₂ (ppm)")
plt.savefig("mauna_loa.png")
print("saved mauna_loa.png")
