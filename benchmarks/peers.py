"""Other libraries' answers to the same questions, for the tests and the benchmarks."""

import warnings

import numpy as np


def peer_crf(logits, kernels, iterations):
    from pydensecrf import densecrf

    height, width = logits.shape
    crf = densecrf.DenseCRF2D(width, height, 2)
    energy = np.stack([np.logaddexp(0, logits), np.logaddexp(0, -logits)])
    crf.setUnaryEnergy(energy.reshape(2, -1).astype(np.float32))
    for kernel in kernels:
        if kernel.image is None:
            crf.addPairwiseGaussian(kernel.spatial, kernel.weight)
        else:
            crf.addPairwiseBilateral(
                kernel.spatial, kernel.colour, kernel.image.copy(), kernel.weight
            )
    return np.array(crf.inference(iterations))[1].reshape(height, width)


def peer_scores(pairs):
    """PySODMetrics on uint8 (prediction, mask) pairs, under popout's names."""
    from py_sod_metrics import MAE, Emeasure, Fmeasure, Smeasure, WeightedFmeasure

    with warnings.catch_warnings(action="ignore"):
        metrics = [MAE(), Smeasure(), WeightedFmeasure(), Fmeasure(), Emeasure()]
    for prediction, mask in pairs:
        for metric in metrics:
            metric.step(prediction, mask)
    found = {name: value for metric in metrics for name, value in metric.get_results().items()}
    scores = {"mae": found["mae"], "s": found["sm"], "wf": found["wfm"]}
    for name in "fe":
        curve, adaptive = found[f"{name}m"]["curve"], found[f"{name}m"]["adp"]
        scores |= {
            f"{name}_max": curve.max(),
            f"{name}_mean": curve.mean(),
            f"{name}_adaptive": adaptive,
        }
    return scores
