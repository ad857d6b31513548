"""Finding a plane among depth samples. In inverse depth, it is linear in the pixel's position."""

import numpy as np

_TRIALS, _SAMPLES = 64, 1500


def largest_plane(places: np.ndarray, values: np.ndarray, tolerance: float) -> np.ndarray:
    """By RANSAC, the coefficients [3] for which `places @ plane` is near the most `values`.

    `places` [N, 3] are (x, y, 1) in any unit, and `values` [N] are linear in inverse depth.
    """
    rng = np.random.default_rng(0)
    picked = rng.integers(len(values), size=_SAMPLES)
    places, values = places[picked], values[picked]
    triples = rng.integers(_SAMPLES, size=(_TRIALS, 3))
    planes = (np.linalg.pinv(places[triples]) @ values[triples][..., None])[..., 0]
    fits = np.abs(planes @ places.T - values) < tolerance
    inliers = fits[fits.sum(axis=1).argmax()]
    return np.linalg.lstsq(places[inliers], values[inliers])[0]
