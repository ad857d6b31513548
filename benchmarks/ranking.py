"""How well confidence finds bad labels. Give the folder that `label` wrote, and its data set."""

import sys
from pathlib import Path

import numpy as np

from popout.data.dataset import open_dataset
from popout.data.masks import read_mask
from popout.labeling.confidences import read_confidences

if __name__ == "__main__":
    labels, samples = Path(sys.argv[1]), open_dataset(sys.argv[2], ["mask"]).samples
    confidences, scores = read_confidences(labels), []
    for sample in sorted(samples, key=lambda s: confidences[s.stem]):
        label = read_mask(labels / f"{sample.stem}.png")
        truth = sample.read_mask(label.shape)
        scores.append((label & truth).sum() / max((label | truth).sum(), 1))
    bad = np.array(scores) < 0.7
    print(
        f"{len(bad)} labels, mean IoU {np.mean(scores):.3f}; {bad.sum()} are under 0.7, "
        f"and the least confident fifth holds {bad[: len(bad) // 5].sum()} of them"
    )
