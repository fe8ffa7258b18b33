"""The trained models that ship in this folder."""

from pathlib import Path

_ALIASES = {"modelnet40": "ctnet-modelnet40"}  # The better network.


def shipped_models() -> dict[str, Path]:
    files = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.safetensors"))}
    return {alias: files[name] for alias, name in _ALIASES.items() if name in files} | files
