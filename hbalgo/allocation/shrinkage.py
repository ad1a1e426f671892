"""How much of the measured gaps between the arms' means to believe.

The posterior mean, averaged over hypotheses: that the arms do not differ, which is the likeliest
beforehand, or that a few, many or all of them do, by amounts of several sizes.
"""

import numpy as np

from hbalgo.offer import Floats

_ODDS_OF_A_DIFFERENCE = 0.5
# In typical standard errors.
_SIZES = np.array([1.0, 2, 4, 8, 32, 256])[:, None]
_SHARES = np.array([0.05, 0.3, 0.999])[:, None, None]


def believed_gaps(means: Floats, errors: Floats) -> Floats:
    """Each arm's mean above the typical arm's, from measured `means` and their standard `errors`."""
    typical = np.sort(errors)[len(errors) // 2]
    precisions = 1 / np.maximum(errors, typical) ** 2
    gaps = means - precisions @ means / precisions.sum()
    signal = (_SIZES * typical / errors) ** 2
    kept = signal / (1 + signal)
    # Log likelihoods against an arm that does not differ, by share, size and arm.
    differs = np.log(_SHARES) + (kept * (gaps / errors) ** 2 - np.log1p(signal)) / 2
    either = np.logaddexp(differs, np.log1p(-_SHARES))
    evidence = either.sum(axis=2, keepdims=True) + np.log(
        _ODDS_OF_A_DIFFERENCE / (_SIZES.size * _SHARES.size)
    )
    best = max(evidence.max(), 0)
    odds = np.exp(evidence - best)
    shares = (odds * np.exp(differs - either) * kept).sum(axis=(0, 1)) / (odds.sum() + np.exp(-best))
    believed: Floats = shares * gaps
    return believed
