"""Decisions that a leading prompt cannot sway."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unsway.agents.agent import Agent
    from unsway.agents.scripted import ScriptedChatModel
    from unsway.errors import InputError, RunError
    from unsway.evaluation.evaluating import evaluate
    from unsway.evaluation.result import Evaluation
    from unsway.evaluation.settings import EvaluationSettings
    from unsway.graphs.debate.graph import create_debate
    from unsway.graphs.methods import create_method
    from unsway.graphs.sacd import create_sacd, debias
    from unsway.graphs.settings import DebateSettings, SacdSettings, TeamSettings
    from unsway.graphs.team import create_team
    from unsway.graphs.team_file import load_team
    from unsway.graphs.wiring import Graph
    from unsway.integrations.chat_team import ChatTeam
    from unsway.integrations.middleware import DebiasMiddleware, debias_messages
    from unsway.prompts.debate import DebatePrompts
    from unsway.steering.calibration.calibrate import calibrate
    from unsway.steering.chat import ChatMoLaCE
    from unsway.steering.gate import Gate, Reading
    from unsway.traces.recording import record_trace
    from unsway.types import (
        ABSTAIN,
        Abstain,
        Correction,
        DebateOutput,
        DebateProtocol,
        DebiasedMessage,
        DecisionRule,
        Detector,
        Dissent,
        Finding,
        Iteration,
        PrunedTurn,
        Pruner,
        Question,
        Reader,
        Role,
        SacdOutput,
        StopRule,
        Task,
        TeamOutput,
        Topology,
        Turn,
        Usage,
    )

__version__ = "0.2.0"

__all__ = [
    "ABSTAIN",
    "Abstain",
    "Agent",
    "ChatMoLaCE",
    "ChatTeam",
    "Correction",
    "DebateOutput",
    "DebatePrompts",
    "DebateProtocol",
    "DebateSettings",
    "DebiasMiddleware",
    "DebiasedMessage",
    "DecisionRule",
    "Detector",
    "Dissent",
    "Evaluation",
    "EvaluationSettings",
    "Finding",
    "Gate",
    "Graph",
    "InputError",
    "Iteration",
    "PrunedTurn",
    "Pruner",
    "Question",
    "Reader",
    "Reading",
    "Role",
    "RunError",
    "SacdOutput",
    "SacdSettings",
    "ScriptedChatModel",
    "StopRule",
    "Task",
    "TeamOutput",
    "TeamSettings",
    "Topology",
    "Turn",
    "Usage",
    "calibrate",
    "create_debate",
    "create_method",
    "create_sacd",
    "create_team",
    "debias",
    "debias_messages",
    "evaluate",
    "load_team",
    "record_trace",
]

# Imported on first use, so that `unsway --help` does not wait for LangChain. Other names are in `types`.
_HOMES = {
    "Agent": "agents.agent",
    "ChatMoLaCE": "steering.chat",
    "ChatTeam": "integrations.chat_team",
    "DebatePrompts": "prompts.debate",
    "DebateSettings": "graphs.settings",
    "DebiasMiddleware": "integrations.middleware",
    "Evaluation": "evaluation.result",
    "EvaluationSettings": "evaluation.settings",
    "Gate": "steering.gate",
    "Graph": "graphs.wiring",
    "InputError": "errors",
    "Reading": "steering.gate",
    "RunError": "errors",
    "SacdSettings": "graphs.settings",
    "ScriptedChatModel": "agents.scripted",
    "TeamSettings": "graphs.settings",
    "calibrate": "steering.calibration.calibrate",
    "create_debate": "graphs.debate.graph",
    "create_method": "graphs.methods",
    "create_sacd": "graphs.sacd",
    "create_team": "graphs.team",
    "debias": "graphs.sacd",
    "debias_messages": "integrations.middleware",
    "evaluate": "evaluation.evaluating",
    "load_team": "graphs.team_file",
    "record_trace": "traces.recording",
}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'unsway' has no attribute {name!r}")
        return getattr(import_module(f"unsway.{_HOMES.get(name, 'types')}"), name)


def __dir__() -> list[str]:
    return __all__
