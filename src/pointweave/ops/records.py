"""The small records that operators take and return, alike on every back end."""

from typing import NamedTuple

from torch import Tensor

# Products over fewer channels than this stay in float32 under autocast. They are coordinates, whose small
# differences bf16 would lose, and they cost next to nothing.
NARROW = 16


class Edges(NamedTuple):
    """A feature for each edge, in factored form: edge (i, j) holds `neighbour[index[i, j]] + centre[i]`."""

    neighbour: Tensor  # (B, N, C)
    centre: Tensor  # (B, M, C)
    indices: Tensor  # (B, M, k), into N


class Placed(NamedTuple):
    """Features, and the points that they belong to."""

    features: Tensor  # (B, N, C)
    points: Tensor  # (B, N, 3)


class Moments(NamedTuple):
    """Batch statistics for each channel."""

    mean: Tensor  # (C,)
    variance: Tensor  # (C,), biased
    samples: int


class Activation(NamedTuple):
    """`leaky_relu((x - mean) * scale + shift, slope)`: a batch norm and what follows it. Slope 1 is no activation."""

    mean: Tensor  # (C,)
    scale: Tensor  # (C,)
    shift: Tensor  # (C,)
    slope: float


class Pooling(NamedTuple):
    """How to reduce edges to their centre, ahead of a batch norm.

    A maximum commutes with an `Activation` where its scale is positive, and turns into a minimum elsewhere.
    Pooling first spares the activation all but one edge of each centre.
    """

    sign: Tensor  # (C,): 1 keeps the largest value, -1 the smallest
    measure: bool  # also take the moments over all edges


class Voxels(NamedTuple):
    """The occupied voxels of each cloud, sorted by x, then y, then z. Rows past a cloud's length are zero."""

    points: Tensor  # (B, V, 3): the mean of each voxel's points
    lengths: Tensor  # (B,): how many voxels each cloud has
    counts: Tensor  # (B, V): how many points each voxel has
    indices: Tensor  # (B, N), into V: each point's voxel, or -1 for padding and for points that are not finite


Pooled = tuple[Tensor, Moments | None]
