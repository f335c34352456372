"""Decisions that a leading prompt cannot sway."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unsway.agents.agent import Agent
    from unsway.agents.scripted import ScriptedChatModel
    from unsway.errors import InputError, RunError
    from unsway.graphs.debate.graph import create_debate
    from unsway.graphs.methods import create_method
    from unsway.graphs.sacd import create_sacd, debias
    from unsway.graphs.team import create_team
    from unsway.graphs.team_file import load_team
    from unsway.integrations.chat_team import ChatTeam
    from unsway.integrations.middleware import DebiasMiddleware
    from unsway.steering.calibration.calibrate import calibrate
    from unsway.steering.chat import ChatMoLaCE
    from unsway.traces.recording import record_trace

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "ChatMoLaCE",
    "ChatTeam",
    "DebiasMiddleware",
    "InputError",
    "RunError",
    "ScriptedChatModel",
    "calibrate",
    "create_debate",
    "create_method",
    "create_sacd",
    "create_team",
    "debias",
    "load_team",
    "record_trace",
]

# Imported on first use, so that `unsway --help` does not wait for LangChain.
_HOMES = {
    "Agent": "agents.agent",
    "ChatMoLaCE": "steering.chat",
    "ChatTeam": "integrations.chat_team",
    "DebiasMiddleware": "integrations.middleware",
    "InputError": "errors",
    "RunError": "errors",
    "ScriptedChatModel": "agents.scripted",
    "calibrate": "steering.calibration.calibrate",
    "create_debate": "graphs.debate.graph",
    "create_sacd": "graphs.sacd",
    "create_team": "graphs.team",
    "debias": "graphs.sacd",
    "record_trace": "traces.recording",
    "load_team": "graphs.team_file",
    "create_method": "graphs.methods",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unsway' has no attribute {name!r}")
    return getattr(import_module(f"unsway.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
