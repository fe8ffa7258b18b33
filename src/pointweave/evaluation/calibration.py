"""Making confidence match accuracy."""

import torch
from torch import Tensor

_TEMPERATURES = torch.logspace(-3, 3, 73, base=2)


def fit_temperature(probabilities: Tensor, truth: Tensor) -> float:
    """The divisor of the logits that makes `truth` (n,) likeliest under `probabilities` (n, classes).

    As in Platt scaling, n answers vouch for no more than (n + 1) / (n + 2). Without that, a few that were all right
    would make the model certain of everything.
    """
    logs = probabilities[truth >= 0].log()
    truth = truth[truth >= 0, None]
    others = logs.isfinite().scatter(1, truth, False)
    if not others.any():
        return 1.0
    doubt = 1 / (len(truth) + 2)
    targets = (others * doubt / others.sum(1, keepdim=True).clamp_min(1)).scatter(1, truth, 1 - doubt)
    logs = logs.clamp_min(-1000)
    fits = torch.stack([((logs / temperature).log_softmax(1) * targets).sum() for temperature in _TEMPERATURES])
    return float(_TEMPERATURES[fits.argmax()])
