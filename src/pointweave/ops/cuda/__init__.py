"""The operators on CUDA, with the same functions as `reference`: Triton kernels where there is one."""

from pointweave.ops.cuda.edge_layer import pool_edge_layer, pool_encoded_edges
from pointweave.ops.cuda.edge_pool import point_conv, pool_edges
from pointweave.ops.cuda.neighbours import knn
from pointweave.ops.cuda.sampling import farthest_point_sample
from pointweave.ops.reference import (
    activate,
    attend_edges,
    ball_query,
    global_pool,
    grid_subsample,
    group_cells,
    interpolate,
    intrusion,
    join,
    linear,
    mix_edges,
    moments,
    neighbourhoods,
    pool_linear,
    pool_voxels,
    spread,
)

__all__ = [
    "activate",
    "attend_edges",
    "ball_query",
    "farthest_point_sample",
    "global_pool",
    "grid_subsample",
    "group_cells",
    "interpolate",
    "intrusion",
    "join",
    "knn",
    "linear",
    "mix_edges",
    "moments",
    "neighbourhoods",
    "point_conv",
    "pool_edge_layer",
    "pool_edges",
    "pool_encoded_edges",
    "pool_linear",
    "pool_voxels",
    "spread",
]
