"""Sampling for whole scans: tiles that adjoin, their points on disk by place, and what a network is shown of them."""
