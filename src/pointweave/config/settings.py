"""Records of settings: frozen, and validated with errors of one line."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from pointweave.config.terms import FEATURE_WIDTHS
from pointweave.errors import PointweaveError


def _parse_features(value: Any) -> tuple[str, ...]:
    words = ",".join([value] if isinstance(value, str) else map(str, value)).lower().replace("color", "colour")
    named = set(words.replace(",", " ").split()) - {"none"}
    if unknown := named - FEATURE_WIDTHS.keys():
        raise ValueError(f"{min(unknown)!r} is none of {', '.join(FEATURE_WIDTHS)}")
    return tuple(name for name in FEATURE_WIDTHS if name in named)


FeatureNames = Annotated[tuple[str, ...], BeforeValidator(_parse_features)]


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint, as one line."""
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return f"there is no setting called {name!r}"
    problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    given = "" if first["type"] in ("missing", "value_error") else f", not {first['input']!r:.60}"
    return f"{name}: {problem}{given}"


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def of(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise PointweaveError(explain(error)) from None

    def given(self) -> dict[str, Any]:
        """The settings that are not left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def changed(self, **values: Any) -> Self:
        return self.of(**self.given() | values)
