"""The one way in which settings are declared and checked, whether they come from Python, a flag or a file."""

import difflib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, TypeVar, cast, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from unsway.errors import InputError

Settings = TypeVar("Settings", bound=Mapping[str, object])
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, le=1)]


def count(most: int) -> Any:
    return Annotated[int, Field(ge=1, le=most)]


@dataclass(frozen=True)
class Setting:
    """Annotates a key of a TypedDict of settings."""

    default: object = None
    data: Any = None
    """The plain data that it takes, with its bounds. None if it takes only objects, which no file can hold."""

    @cached_property
    def adapter(self) -> TypeAdapter[object]:
        return TypeAdapter(self.data)


class UnknownSetting(InputError, TypeError):
    """A TypeError too, as for any unexpected keyword argument."""


@cache
def declared(settings: type) -> dict[str, Setting]:
    return {name: hint.__metadata__[0] for name, hint in get_type_hints(settings, include_extras=True).items()}


def checked(settings: type[Settings], given: Mapping[str, object]) -> Settings:
    """`given`, with every other setting at its default."""
    known = declared(settings)
    values = {name: setting.default for name, setting in known.items()}
    for name, value in given.items():
        if name not in known:
            raise UnknownSetting(f"Unknown setting {name!r}. {suggestion(name, list(known))}.")
        is_data = known[name].data is not None and not is_object(value) and value is not values[name]
        values[name] = checked_value(name, value, known[name].adapter) if is_data else value
    return cast(Settings, values)


def checked_value(name: str, value: object, adapter: TypeAdapter[object]) -> object:
    try:
        return adapter.validate_json(json.dumps(value, default=_as_data), strict=True)
    except ValidationError as error:
        raise InputError(f"{name}: {explained(error.errors()[0])}, not {value!r:.60}.") from None


def _as_data(value: Any) -> object:
    return value.item() if hasattr(value, "item") else list(value) if isinstance(value, Collection) else repr(value)


def require_count(name: str, value: object, most: int) -> None:
    checked_value(name, value, _counts(most))


@cache
def _counts(most: int) -> TypeAdapter[object]:
    return TypeAdapter(count(most))


def is_object(value: object) -> bool:
    """Whether it holds a function, a model or anything else that is no plain data."""
    if isinstance(value, dict):
        return any(map(is_object, value.values()))
    if isinstance(value, list | tuple | set | frozenset | range):
        return any(map(is_object, value))
    return not isinstance(value, str | int | float | None)


def explained(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, without its value."""
    if fault["type"] == "literal_error":
        return f"choose from {fault['ctx']['expected']}"
    return "this setting is missing" if fault["type"] == "missing" else str(fault["msg"]).replace("Input", "it", 1)


def suggestion(misspelt: str, valid: Sequence[str]) -> str:
    guess = "".join(f"Did you mean {name}? " for name in difflib.get_close_matches(str(misspelt), valid, 1))
    return f"{guess}Choose from: {', '.join(valid)}"
