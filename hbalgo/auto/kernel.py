"""Features of a context that let effects bend and combine: Nyström's, for a Gaussian kernel."""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.state import Saved, names
from hbalgo.offer import Floats

# A direction with a smaller share of the kernel's variance is not worth a column.
_LEAST_SHARE = 1e-3


class Kernel(Saved):
    """The likeness of a context to each of L landmarks, turned into M uncorrelated features.

    Attributes:
        scales: (C,) multiply a context's columns, which sets the kernel's width.
        landmarks: (L, C) scaled.
        whitening: (L, M).
    """

    stored = names(scales="scales", landmarks="landmarks", whitening="whitening")

    def __init__(self) -> None:
        self.scales = np.zeros(0)
        self.landmarks = np.zeros((0, 0), np.float32)
        self.whitening = np.zeros((0, 0), np.float32)

    def __len__(self) -> int:
        return self.whitening.shape[1]

    def fit(self, contexts: Floats, relevance: Floats) -> None:
        """Take the landmarks from (n, C) contexts. Columns count in a distance by their (C,) relevance."""
        spread = float(contexts.var(axis=0) @ relevance)
        self.scales = np.sqrt(relevance / (c.KERNEL_WIDTH * spread + 1e-12))
        distinct = np.array(list({row.tobytes(): row for row in contexts}.values()))
        self.landmarks = (distinct[-c.LANDMARKS :] * self.scales).astype(np.float32)
        sizes, axes = np.linalg.eigh(self._likeness(distinct[-c.LANDMARKS :]).astype(np.float64))
        kept = (sizes > _LEAST_SHARE * len(sizes)).nonzero()[0][-c.KERNEL_COLUMNS :]
        self.whitening = np.ascontiguousarray(axes[:, kept] / np.sqrt(sizes[kept]), np.float32)

    def _likeness(self, contexts: Floats) -> Floats:
        scaled, landmarks = (contexts[:, : len(self.scales)] * self.scales).astype(np.float32), self.landmarks
        exponents = (
            2 * scaled @ landmarks.T - np.vecdot(landmarks, landmarks) - np.vecdot(scaled, scaled)[:, None]
        )
        likeness: Floats = np.exp(np.minimum(exponents, 0))
        return likeness

    def features(self, contexts: Floats) -> Floats:
        """(n, M) of (n, C) contexts."""
        return self._likeness(contexts) @ self.whitening
