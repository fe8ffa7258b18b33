"""The papers' layers as ordinary modules. Tensors are channel-last: points (B, N, 3), features (B, N, C)."""

from pointweave.layers.channel_encoder import ChannelEncoder
from pointweave.layers.ct_block import ConvBlock, CTBlock, LocalEmbedding, sample_first
from pointweave.layers.dense import Dense, Head
from pointweave.layers.edge_attention import ChannelwiseAttention, PointwiseAttention
from pointweave.layers.edge_conv import DoubleEdgeConv, EdgeConv, GraphConv
from pointweave.layers.offset_attention import OffsetAttention
from pointweave.layers.scene_blocks import PointConv, SceneConvBlock, SceneCTBlock, SceneEncoderBlock
from pointweave.layers.set_abstraction import SetAbstraction
from pointweave.layers.transform import Transform

__all__ = [
    "CTBlock",
    "ChannelEncoder",
    "ChannelwiseAttention",
    "ConvBlock",
    "Dense",
    "DoubleEdgeConv",
    "EdgeConv",
    "GraphConv",
    "Head",
    "LocalEmbedding",
    "OffsetAttention",
    "PointConv",
    "PointwiseAttention",
    "SceneCTBlock",
    "SceneConvBlock",
    "SceneEncoderBlock",
    "SetAbstraction",
    "Transform",
    "sample_first",
]
