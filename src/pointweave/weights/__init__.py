"""The trained models that ship in this folder."""

from pathlib import Path


def shipped_models() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).parent.glob("*.safetensors"))}
