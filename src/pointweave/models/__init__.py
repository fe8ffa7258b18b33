"""The networks, and what can be done with any of them."""

from pointweave.models.flops import count_flops
from pointweave.models.network import Network
from pointweave.models.registry import NETWORKS, check_options, create_model, register_model
from pointweave.models.transferring import transfer

__all__ = ["NETWORKS", "Network", "check_options", "count_flops", "create_model", "register_model", "transfer"]
