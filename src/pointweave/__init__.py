"""Classify 3D point clouds and segment them into parts."""
