"""Labelling whole scans: a block, a tile, and a survey of many tiles."""
