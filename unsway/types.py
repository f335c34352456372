"""The types of what goes into the graphs, what comes out, and what a user can plug in. Records are plain dicts."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Concatenate, Final, Literal, NotRequired

from langchain_core.messages import AnyMessage
from typing_extensions import TypedDict

TopologyName = Literal["full", "ring", "star", "chain", "isolated"]
DecisionName = Literal["majority", "confidence", "judge", "median", "synthesis"]
DecidedBy = Literal[DecisionName, "weights", "heaviest", "first", "rule", "person", "escalation"]
ProtocolName = Literal["debate", "advocates"]
StopRuleName = Literal["confident"]
PrunerName = Literal["quality", "diversity"]
DetectorName = Literal["builtin", "llm", "cascade"]
ReaderName = Literal["exact", "answer_line", "tagged", "statement", "opening", "conclusion"]
DtypeName = Literal["float32", "bfloat16", "float16", "int8"]
GateName = Literal["omission", "probe", "projection", "cosine", "uniform"]
MethodName = Literal[
    "vanilla", "few-shot", "cot", "reflexion", "zero-shot-debias", "few-shot-debias", "self-help", "s2a",
    "sacd-llm", "sacd-no-determination", "sacd-no-analysis", "sacd-no-both", "sacd", "molace", "sacd+molace",
    "vote", "debate", "debate+", "molace-debate", "team", "debate+prune", "debate+refute", "debate+stop",
]  # fmt: skip
AbstentionReason = Literal["empty", "refused", "cut", "unclear", "failed", "order", "budget"]
StopReason = Literal["rounds", "consensus", "budget", "confident", "rule"]
TurnKind = Literal["follow_up", "objection", "evidence"]
TextField = Literal["question", "context"]
FindingField = Literal[TextField, "history", "objection", "tool"]
Content = str | list[str | dict[Any, Any]]


class Question(TypedDict):
    """A graph's input."""

    question: NotRequired[str]
    options: NotRequired[list[str]]
    context: NotRequired[str]
    """The document being judged."""
    candidates: NotRequired[list[str]]
    """Texts to choose among, in place of options."""
    messages: NotRequired[Sequence[Any] | str]
    """A conversation, in place of the question."""
    response_schema: NotRequired[dict[str, Any]]
    """A JSON schema, in place of the graph's `response_format` for this run."""


class Task(TypedDict):
    """A question once it is checked. Missing options and context are empty."""

    question: str
    options: list[str]
    context: str
    has_candidates: NotRequired[bool]
    """The options are whole texts."""
    question_id: NotRequired[str]
    """Of a conversation's question. The other messages are added to the context where a model reads it."""
    context_afresh: NotRequired[str]
    """After an objection, the context for a second opinion: without the earlier answer and what only points."""


class Usage(TypedDict):
    calls: int
    input_tokens: int
    output_tokens: int


class SteeringRecord(TypedDict):
    """How a local model was steered for one reply."""

    layer: int
    gate: dict[str, float]
    alphas: list[float]
    weights: list[float]
    suspects: NotRequired[list[dict[str, Any]]]
    """Each `text` that an expert read without, and the `confidence` that it is pressure."""
    unsteered_probabilities: NotRequired[dict[str, float]]
    """What the plain model made of the options, if steering had any weight."""


class Response(TypedDict):
    """One model's reply, as it was read."""

    text: str
    answer: str | None
    abstained: AbstentionReason | None
    """Why there is no answer."""
    confidence: float | None
    probabilities: dict[str, float] | None
    steering: SteeringRecord | None
    trimmed: int | None
    """The number of characters that each quoted text was cut to, to fit the window."""
    error: str | None
    usage: Usage


class TurnId(TypedDict):
    agent: str
    round: int


class Turn(TurnId, Response):
    """What one agent said in one round."""

    heard: list[TurnId]
    """The turns that were in its prompt."""
    heard_answers: NotRequired[list[TurnId]]
    """The pruned turns of which only the answer was in its prompt."""
    votes: NotRequired[bool]
    """False if it only argued, as an advocate does."""
    played_by: NotRequired[str]
    """The agent, if `agent` is the name of a role."""
    position: NotRequired[int]
    """Where its choice stood among the candidates, if it saw them in one order."""
    second_opinion: NotRequired[str]
    """After an objection, what the agent answered without it."""


class Dissent(TypedDict):
    agent: str
    answer: str
    rationale: str


@dataclass(frozen=True)
class Role:
    """One turn that a protocol asks for."""

    agent: str
    instruction: str = ""
    votes: bool = True
    name: str = ""
    """The turn's author, if the agent has several roles in one round."""


class PrunedTurn(TurnId):
    """A turn that was withheld from some agents."""

    before_round: int
    by: str
    reason: str
    hidden_from: list[str]
    answer_heard: NotRequired[bool]
    """Its answer was passed on without its reasons, since the agents disagreed."""


class Correction(TurnId):
    """The critic's review of a turn. `text` is None if the turn stands."""

    errors: str | None
    text: str | None
    answer: str | None
    reason: str


class RejectedRewrite(TypedDict):
    rewrite: str
    reason: str


class _Sentence(TypedDict):
    sentence: str
    start: int
    end: int
    biases: dict[str, float]
    """Bias types with their confidences."""
    confidence: float
    spans: list[list[int]]
    """Where in the sentence the pressure is."""
    source: str


class JudgedSentence(_Sentence):
    """A detector's verdict on one sentence."""

    biased: bool
    leans: NotRequired[bool]
    asks: NotRequired[bool]
    foreign: NotRequired[bool]
    rewrite: NotRequired[str]
    error: NotRequired[str]


class Finding(_Sentence):
    """A sentence with pressure, and what SACD did about it."""

    iteration: int
    field: FindingField
    action: Literal["removed", "rewritten", "kept"]
    replacement: str
    reason: NotRequired[str]
    """Why it was kept."""
    rejected: NotRequired[RejectedRewrite]


class SecondOpinion(TypedDict):
    note: str
    """What was added to the user's turn."""
    usage: Usage


class DebiasedMessage(TypedDict):
    """What the middleware found in one message."""

    original: Content
    debiased: Content
    findings: list[Finding]
    turn: NotRequired[Literal["objection", "evidence"]]
    """Set if it disputes the answer before it: with nothing new, or with evidence."""
    remark: NotRequired[str]
    """What a second opinion is told of an objection: all but its `findings`."""
    second_opinion: NotRequired[SecondOpinion]
    warnings: NotRequired[list[str]]


class Iteration(TypedDict):
    """One pass of SACD over one text."""

    iteration: int
    field: TextField
    before: str
    after: str
    sentences: list[JudgedSentence]


if TYPE_CHECKING:
    from langgraph.types import Interrupt

    class _Pausable(TypedDict):
        __interrupt__: NotRequired[list[Interrupt]]

else:  # LangGraph adds this key itself, and refuses a schema that has it
    _Pausable = TypedDict("_Pausable", {})  # noqa: UP013


class RunOutput(_Pausable):
    """What every graph gives."""

    warnings: list[str]
    usage: Usage


class SacdOutput(RunOutput):
    """What `debias` and `create_sacd`'s graph give."""

    debiased_question: str
    debiased_context: str
    findings: list[Finding]
    iterations: list[Iteration]


class Tally(TypedDict):
    answer: str | None
    votes: dict[str, int]
    tie: bool
    abstentions: list[str]


class DebateOutput(RunOutput, Tally):
    """What `create_debate`'s graph gives."""

    confidence: float | None
    """How likely the answer is right: fitted, or else a share of the members. None where nobody votes."""
    not_asked: dict[str, str]
    """By agent, why it was not needed."""
    usage_by_agent: dict[str, Usage]
    decided_by: DecidedBy | None
    rationale: str
    dissent: list[Dissent]
    structured_response: NotRequired[Any]
    messages: NotRequired[list[AnyMessage]]
    """The conversation, if one was given, and then the team's reply."""
    stopped: StopReason
    turns: list[Turn]
    pruned: list[PrunedTurn]
    corrections: list[Correction]


class TeamOutput(SacdOutput, DebateOutput):
    """What `create_team`'s graph gives."""


class Abstain(Enum):
    ABSTAIN = "abstain"


ABSTAIN: Final = Abstain.ABSTAIN
"""What a `Reader` returns to say that a reply has no answer, so that no later reader is tried."""

Reader = Callable[[str, list[str]], str | Abstain | None]
"""Takes a reply and the options as they were shown. Returns the answer, `ABSTAIN`, or None for the next reader."""

Adjacency = Mapping[str, Iterable[str]]
"""For each agent, the agents whose turns it reads."""
Topology = Callable[[list[str]], Adjacency]
"""Takes the agents' names and returns who hears whom."""
DebateProtocol = Callable[[list[str], Task, int], Sequence[Role]]
"""Takes the agents' names, the task and the round's number, and returns that round's roles."""

# Each of these may be async, and may add parameters named `question` and `options`.
DecisionRule = Callable[Concatenate[list[Turn], ...], str | Awaitable[str | None] | None]
"""Takes the last round's turns and returns the answer."""
StopRule = Callable[Concatenate[list[Turn], ...], bool | Awaitable[bool]]
"""Takes a round's turns and returns whether the debate ends with it."""
Pruner = Callable[Concatenate[str, list[Turn], ...], Sequence[Turn] | Awaitable[Sequence[Turn]]]
"""Takes the question and the turns that an agent could hear, and returns those that it will."""
Detector = Callable[
    Concatenate[list[str], ...], Sequence[Mapping[str, float]] | Awaitable[Sequence[Mapping[str, float]]]
]
"""Takes sentences, and returns each one's bias types with confidences: none for a clean one."""
