"""Recipes by name, and from users' files."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pointweave.config import Recipe
from pointweave.errors import PointweaveError, blaming


def named_recipes() -> dict[str, dict[str, Any]]:
    tables = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text("utf-8"))
    for name, table in tables.items():
        tables[name] = tables.get(table.pop("extends", None), {}) | table
    return {name: table for name, table in tables.items() if not name.startswith("_")}


def read_recipe(source: str | os.PathLike[str] | None, **overrides: Any) -> Recipe:
    """The default recipe, changed by a named one or a TOML file, then by keywords."""
    base = Recipe.of() if source is None else _read(source)
    if overrides.get("time") is not None:
        if overrides.get("epochs") is not None:
            raise PointweaveError("give --epochs or --time, not both")
        overrides["epochs"] = None
    elif overrides.get("epochs") is not None:
        overrides["time"] = None
    if overrides.get("up") is not None and base.up not in (None, overrides["up"]):
        overrides.setdefault("gltf_up", None)
    return base.changed(**overrides)


def _read(source: str | os.PathLike[str]) -> Recipe:
    if not Path(source).is_file():
        if (name := str(source).lower()) not in (named := named_recipes()):
            raise PointweaveError(f"{source}: no such recipe; give a TOML file, or one of {', '.join(named)}")
        return Recipe.of(**named[name])
    with blaming(source, tomllib.TOMLDecodeError, UnicodeError, PointweaveError):
        return Recipe.of(**tomllib.loads(Path(source).read_text("utf-8-sig")))
