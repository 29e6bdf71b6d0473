"""The Levenberg-Marquardt step within a box and a trust region."""

import math

import numpy as np

from .._compiled import kernel

_STEP, _SOLUTION, _PINNED = range(3)


@kernel
def bounded_step(
    information: np.ndarray,
    gradient: np.ndarray,
    z: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    reach: np.ndarray,
    radius: float,
    damping: float,
    factor: np.ndarray,
    steps: np.ndarray,
    trial: np.ndarray,
) -> tuple[float, float, float]:
    """Write the next point to `trial`. Returns its expected gain, its distance, and the damping used.

    Distance is counted in units of `reach`. `factor` and the three rows of `steps` are scratch.
    """
    size = len(z)
    least = 1e-9
    for i in range(size):
        least = max(least, 1e-13 * information[i, i] * reach[i] ** 2)
    damping = max(least, damping / 64)
    for _ in range(100):
        if _step_in_box(information, gradient, z, low, high, reach, damping, factor, steps):
            gain = length = 0.0
            for i in range(size):
                trial[i] = min(max(z[i] + steps[_STEP, i], low[i]), high[i])
                length += (steps[_STEP, i] / reach[i]) ** 2
                curvature = 0.0
                for j in range(size):
                    curvature += information[i, j] * steps[_STEP, j]
                gain -= steps[_STEP, i] * (2.0 * gradient[i] + curvature)
            length = math.sqrt(length)
            if length <= radius and gain >= 0.0:
                return gain, length, damping
            damping *= min(max(2.0, length / radius), 1e3)
        else:
            damping *= 10.0
    return 0.0, 0.0, damping


@kernel
def _step_in_box(
    information: np.ndarray,
    gradient: np.ndarray,
    z: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    reach: np.ndarray,
    damping: float,
    factor: np.ndarray,
    steps: np.ndarray,
) -> bool:
    """Solve the damped equations, pinning each coordinate that runs into a bound, first come first."""
    size = len(z)
    for i in range(size):
        outward = (z[i] <= low[i] and gradient[i] >= 0.0) or (z[i] >= high[i] and gradient[i] <= 0.0)
        steps[_PINNED, i], steps[_STEP, i] = outward, 0.0
    while True:
        for i in range(size):
            pinned = steps[_PINNED, i] > 0.0
            steps[_SOLUTION, i] = steps[_STEP, i] if pinned else -gradient[i]
            for j in range(size):
                either = pinned or steps[_PINNED, j] > 0.0
                factor[i, j] = 0.0 if either else information[i, j]
                if either and not pinned:
                    steps[_SOLUTION, i] -= information[i, j] * steps[_STEP, j]
            factor[i, i] += 1.0 if pinned else damping / reach[i] ** 2
        if not _cholesky_solve(factor, steps[_SOLUTION]):
            return False
        share, blocking = 1.0, -1
        for i in range(size):
            wanted = steps[_SOLUTION, i]
            allowed = min(max(wanted, low[i] - z[i]), high[i] - z[i])
            if allowed != wanted and steps[_PINNED, i] == 0.0:
                part = (allowed - steps[_STEP, i]) / (wanted - steps[_STEP, i])
                if part < share:
                    share, blocking = part, i
        for i in range(size):
            steps[_STEP, i] += share * (steps[_SOLUTION, i] - steps[_STEP, i])
        if blocking < 0:
            return True
        steps[_PINNED, blocking] = 1.0
        # Overshoot by a rounding error, so that clipping lands on the bound exactly.
        steps[_STEP, blocking] *= 1.0 + 1e-12


@kernel
def _cholesky_solve(matrix: np.ndarray, vector: np.ndarray) -> bool:
    """Solve in place; False if the matrix is not positive definite.

    For the dozen unknowns met here, this is several times faster than a call to LAPACK.
    """
    size = len(vector)
    for i in range(size):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = total * matrix[j, j]
            elif total > 0.0:
                matrix[i, i] = 1.0 / math.sqrt(total)
            else:
                return False
        for k in range(i):
            vector[i] -= matrix[i, k] * vector[k]
        vector[i] *= matrix[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= matrix[k, i] * vector[k]
        vector[i] *= matrix[i, i]
    return True
