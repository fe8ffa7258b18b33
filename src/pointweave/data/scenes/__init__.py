"""Whole scans as data: reading them onto disk, counting their labels by place, and the areas that a model has seen."""
