"""The papers' layers as ordinary modules. Tensors are channel-last: points (B, N, 3), features (B, N, C)."""

from pointweave.layers.channel_encoder import ChannelEncoder
from pointweave.layers.ct_block import ConvBlock, CTBlock, LocalEmbedding, sample_first
from pointweave.layers.dense import Dense, Head
from pointweave.layers.edge_attention import ChannelwiseAttention, PointwiseAttention
from pointweave.layers.edge_conv import EdgeConv, GraphConv
from pointweave.layers.offset_attention import OffsetAttention

__all__ = [
    "CTBlock",
    "ChannelEncoder",
    "ChannelwiseAttention",
    "ConvBlock",
    "Dense",
    "EdgeConv",
    "GraphConv",
    "Head",
    "LocalEmbedding",
    "OffsetAttention",
    "PointwiseAttention",
    "sample_first",
]
