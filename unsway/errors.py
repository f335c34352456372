"""The two ways in which a call fails, and the checks that raise the first."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Strategy = TypeVar("Strategy", bound=Callable[..., Any])


class InputError(ValueError):
    """The caller's input or set-up is wrong. The command line exits with 2."""


class RunError(RuntimeError):
    """The input was fine but the run failed. The command line exits with 1."""


def warn_unused(message: str) -> None:
    """Say that a setting has no effect, and why."""
    warnings.warn(message, UserWarning, stacklevel=2)


def pick(kind: str, choice: str | Strategy, built_in: Mapping[str, Strategy]) -> Strategy:
    """Return the built-in that `choice` names, or `choice` itself if it is the user's function."""
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice not in built_in:
        raise InputError(f"Unknown {kind} {choice!r}. Choose from: {', '.join(built_in)}.")
    return built_in[choice]


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def described(error: BaseException) -> str:
    """Ours explain themselves. Another's text may say little without its type, as a KeyError's does."""
    return (
        first_line(error)
        if isinstance(error, InputError | RunError)
        else f"{type(error).__name__}: {first_line(error)}"
    )
