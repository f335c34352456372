"""The public names. Each is imported on first use, so that `unsway --help` does not wait for LangChain."""

from .agents.agent import Agent
from .agents.scripted import ScriptedChatModel
from .errors import InputError, RunError
from .evaluation.evaluate import evaluate
from .evaluation.fitting import fit_team
from .evaluation.results.result import Evaluation
from .evaluation.settings import EvaluationSettings
from .graphs.base import Graph
from .graphs.debate.fit import TeamFit
from .graphs.debate.graph import create_debate
from .graphs.methods import create_method
from .graphs.sacd import create_sacd, debias
from .graphs.settings import DebateSettings, SacdSettings, TeamSettings
from .graphs.team.chat_model import ChatTeam
from .graphs.team.files import load_team
from .graphs.team.graph import create_team
from .middleware import DebiasMiddleware, debias_messages
from .prompts.debate import DebatePrompts
from .steering.chat import ChatMoLaCE
from .steering.directions.calibrate import calibrate
from .steering.directions.gate import Gate, Reading
from .traces.trace import record_trace
from .types import (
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

__version__: str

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
    "TeamFit",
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
    "fit_team",
    "load_team",
    "record_trace",
]
