"""Scoring a model on labelled clouds. Validation does it in the same way."""
