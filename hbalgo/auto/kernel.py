"""Features of a context that let effects bend and combine: Nyström's, for a Gaussian kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import floats
from hbalgo.offer import Floats

# A direction with a smaller share of the kernel's variance is not worth a column.
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Kernel:
    """The likeness of a context to each of L landmarks, turned into M uncorrelated features.

    Attributes:
        scales: (C,) multiply a context's columns, which sets the kernel's width.
        landmarks: (L, C) scaled.
        whitening: (L, M).
    """

    scales: Floats = floats(0)
    landmarks: Floats = floats(0, 0)
    whitening: Floats = floats(0, 0)

    def __len__(self) -> int:
        return len(self.whitening.T)

    @classmethod
    def fitted(cls, contexts: Floats) -> Self:
        """Take the landmarks from (n, C) contexts."""
        spread = float(contexts.var(axis=0).sum())
        scales = np.full(contexts.shape[1], (c.KERNEL_WIDTH * spread + 1e-12) ** -0.5)
        distinct = np.array(list({row.tobytes(): row for row in contexts}.values())[-c.LANDMARKS :])
        sizes, axes = np.linalg.eigh(cls(scales, distinct * scales)._likeness(distinct))
        kept = (sizes > _LEAST_SHARE * len(sizes)).nonzero()[0][-c.KERNEL_COLUMNS :]
        return cls(scales, distinct * scales, np.ascontiguousarray(axes[:, kept] / np.sqrt(sizes[kept])))

    @cached_property
    def _halves(self) -> Floats:
        halves: Floats = np.vecdot(self.landmarks, self.landmarks) / 2
        return halves

    def _likeness(self, contexts: Floats) -> Floats:
        scaled = contexts[..., : len(self.scales)] * self.scales
        exponents = scaled @ self.landmarks.T - self._halves - np.vecdot(scaled, scaled)[..., None] / 2
        likeness: Floats = np.exp(2 * np.minimum(exponents, 0))
        return likeness

    def features(self, contexts: Floats) -> Floats:
        """φ, (n, 1 + M + C) of (n, C) contexts: a constant, the kernel's features and the contexts."""
        curved = self._likeness(contexts) @ self.whitening
        return np.concatenate([np.ones((*contexts.shape[:-1], 1)), curved, contexts], axis=-1)
