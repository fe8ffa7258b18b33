"""Recipes, the model card and shared terms. Nothing here imports torch."""

from pointweave.config.card import ModelCard, Preprocessing, Vocabulary
from pointweave.config.recipe import Recipe, Resolved

__all__ = ["ModelCard", "Preprocessing", "Recipe", "Resolved", "Vocabulary"]
