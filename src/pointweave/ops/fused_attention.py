"""Offset attention on a GPU, through PyTorch's fused attention.

It is ordinary attention with a bias on each key: minus the log-sum-exp of its scores over all queries. The fastest
fused kernels take no mask, so the bias goes in as further channels of the keys, which also gives it its gradient.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

_STRIP = 1024  # The keys whose scores exist at one time.


def _log_sums(query: Tensor, key: Tensor) -> Tensor:
    scores = key @ query.mT
    return scores.to(torch.promote_types(scores.dtype, torch.float32)).logsumexp(-1, keepdim=True)


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    strips = key.split(_STRIP, 1)
    bias = -torch.cat(
        [checkpoint(_log_sums, query, s, use_reentrant=False, preserve_rng_state=False) for s in strips], 1
    )
    rounded = bias.to(key.dtype)
    remainder = (bias - rounded).detach().to(key.dtype)  # One bf16 number would put the weights out by per cents.
    parts = F.pad(query, (0, 2), value=1.0), torch.cat([key, rounded, remainder], -1), value
    width = (max(key.shape[2] + 2, value.shape[2]) + 7) // 8 * 8  # The kernels want one width, a multiple of 8.
    query, key, padded = (F.pad(part, (0, width - part.shape[2]))[:, None] for part in parts)
    return F.scaled_dot_product_attention(query, key, padded, scale=1.0)[:, 0, :, : value.shape[2]] - x
