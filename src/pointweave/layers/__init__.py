"""The papers' layers as ordinary modules. Tensors are channel-last: points (B, N, 3), features (B, N, C)."""

from pointweave.layers.channel_encoder import ChannelEncoder
from pointweave.layers.ct_block import CTBlock, LocalEmbedding, sample_first
from pointweave.layers.dense import Dense, Head
from pointweave.layers.edge_conv import EdgeConv
from pointweave.layers.offset_attention import OffsetAttention

__all__ = [
    "CTBlock",
    "ChannelEncoder",
    "Dense",
    "EdgeConv",
    "Head",
    "LocalEmbedding",
    "OffsetAttention",
    "sample_first",
]
