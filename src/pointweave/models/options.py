"""A network's options are the keyword-only parameters of its class. Their annotations say what each may be."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args

from pointweave.errors import PointweaveError

_LARGEST = 4096  # Four times the papers' largest width, and far more neighbours than are of use.


def _options(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {name: p for name, p in inspect.signature(factory).parameters.items() if p.kind is p.KEYWORD_ONLY}


def check(network: str, factory: Callable[..., Any], given: Mapping[str, Any]) -> None:
    known = _options(factory)
    for name, value in given.items():
        if name not in known:
            raise PointweaveError(f"{network} has no option {name!r}: it has {', '.join(known) or 'none'}")
        if choices := get_args(known[name].annotation):
            if value not in choices:
                raise PointweaveError(f"{network}'s {name} cannot be {value!r}: choose from {', '.join(choices)}")
        elif type(value) is not int or not 1 <= value <= _LARGEST:
            raise PointweaveError(f"{network}'s {name} cannot be {value!r}: give a whole number from 1 to {_LARGEST}")
