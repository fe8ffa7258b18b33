"""The trained models that ship with the package."""

from pathlib import Path

WEIGHTS = Path(__file__).parents[1] / "models" / "weights"


def shipped_models() -> dict[str, Path]:
    return {file.stem: file for file in sorted(WEIGHTS.glob("*.safetensors"))}
