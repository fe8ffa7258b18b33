"""The trained models that ship with the package."""

from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "models" / "weights"
_ALIASES = {"modelnet40": "ctnet-modelnet40"}  # The better network.


def shipped_models() -> dict[str, Path]:
    files = {file.stem: file for file in sorted(_FOLDER.glob("*.safetensors"))}
    return {alias: files[name] for alias, name in _ALIASES.items() if name in files} | files
