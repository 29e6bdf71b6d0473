"""Simulated linear systems whose truth is known, made with scipy alone."""

import numpy as np
import pandas as pd
from scipy import linalg, signal

# Poles in s, with the gain of each mode. A complex pole stands for its pair.
THIRD_ORDER = {-1 / 2: 0.3, -1 / 12: 0.3, -1 / 80: 0.4}
FOURTH_ORDER = {-1 / 2.5: 0.3, -1 / 15 + 0.35j: 0.3, -1 / 60: 0.4}

RAO_GARNIER = [-6400, 1600], [1, 5, 408, 416, 1600]
RAO_GARNIER_BOUNDS = {"b0": 40.4, "b1": 70.9, "a1": 0.060, "a2": 1.05, "a3": 3.47, "a4": 7.56}


def polynomials(modes):
    """The sampled system's numerator and denominator in 1/z, without its one sample of delay."""
    poles, residues = [], []
    for rate, gain in modes.items():
        for pole in np.exp([rate, np.conj(rate)] if np.imag(rate) else [rate]):
            poles.append(pole)
            residues.append(gain * (1 - pole) / (2 if np.imag(rate) else 1))
    num = sum(residue * np.poly(np.delete(poles, k)) for k, residue in enumerate(residues))
    return np.atleast_1d(num).real, np.poly(poles).real


def time_constants(modes):
    return np.sort(-1 / np.real(list(modes)))[::-1]


def random_modes(order, seed):
    """Time constants from 1 to 100, gains of either sign, and in half of the systems an oscillation."""
    random = np.random.default_rng([order, seed])
    paired = random.random() < 0.5
    rates = (-1 / np.exp(random.uniform(0, np.log(100), order - paired))).astype(complex)
    rates[0] += 1j * random.uniform(0.1, 1.5) * paired
    return dict(zip(rates, random.uniform(0.3, 1, len(rates)) * random.choice([-1, 1, 1], len(rates)), strict=True))


def record(modes, size, seed, decibels=20):
    """A binary input held for 1 to 50 samples at a time, and an output with ARMA(1, 1) noise."""
    random = np.random.default_rng(seed)
    u = np.repeat(random.choice([-1.0, 1.0], size), np.exp(random.uniform(0, np.log(50), size)).astype(int))[:size]
    num, den = polynomials(modes)
    clean = signal.lfilter(np.r_[0, num], den, u)
    noise = signal.lfilter([1, 0.5], [1, -0.85], random.normal(size=size))
    return pd.DataFrame({"u": u, "y": clean + noise * clean.std() / noise.std() / 10 ** (decibels / 20)})


def rao_garnier(seed):
    """A maximal-length PRBS of 10 stages held for 7 samples of 0.01, with white noise at 10 dB."""
    u = np.repeat(2.0 * signal.max_len_seq(10)[0] - 1, 7)
    num, den, _ = signal.cont2discrete(RAO_GARNIER, 0.01)
    clean = signal.lfilter(num[0], den, u)
    noise = np.random.default_rng(seed).normal(0, clean.std() / 10**0.5, len(u))
    return pd.DataFrame({"u": u, "y": clean + noise}, np.arange(len(u)) * 0.01)


def h2_error(full, reduced):
    """Relative, between two continuous systems that have attributes A, B and C."""

    def squared_norm(a, b, c):
        return np.trace(c @ linalg.solve_continuous_lyapunov(a, -b @ b.T) @ c.T)

    difference = linalg.block_diag(full.A, reduced.A), np.vstack([full.B, reduced.B]), np.hstack([full.C, -reduced.C])
    return np.sqrt(squared_norm(*difference) / squared_norm(full.A, full.B, full.C))
