"""The operators as Numba kernels, with the same functions as `reference`."""

from pointweave.ops.cpu.attention import offset_attention
from pointweave.ops.cpu.edge_attention import attend_edges, mix_edges
from pointweave.ops.cpu.edge_layer import pool_edge_layer, pool_encoded_edges
from pointweave.ops.cpu.edge_pool import pool_edges
from pointweave.ops.cpu.grid import grid_subsample, pool_voxels
from pointweave.ops.cpu.grouping import group_cells
from pointweave.ops.cpu.interpolation import interpolate
from pointweave.ops.cpu.intrusion import intrusion
from pointweave.ops.cpu.joining import join
from pointweave.ops.cpu.linear import linear
from pointweave.ops.cpu.linear_pool import pool_linear
from pointweave.ops.cpu.matmul import NATIVE_BF16
from pointweave.ops.cpu.neighbourhoods import neighbourhoods, spread
from pointweave.ops.cpu.neighbours import ball_query, knn
from pointweave.ops.cpu.norm import activate, moments
from pointweave.ops.cpu.point_conv import point_conv
from pointweave.ops.cpu.pooling import global_pool
from pointweave.ops.cpu.sampling import farthest_point_sample

__all__ = [
    "NATIVE_BF16",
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
    "offset_attention",
    "point_conv",
    "pool_edge_layer",
    "pool_edges",
    "pool_encoded_edges",
    "pool_linear",
    "pool_voxels",
    "spread",
]
