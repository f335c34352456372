"""Who judges and who criticises."""

from collections.abc import Sequence

from unsway.agents.agent import Agent, Member, member_of
from unsway.errors import InputError, warn_unused
from unsway.graphs.settings import DebateSettings, JudgeOrCritic


def choose_judge(settings: DebateSettings, members: Sequence[Member]) -> Member:
    if settings["judge"] is None:
        return _stand_in("judge", members) or Member("judge", members[0].speaker)
    if settings["decision"] not in ("judge", "synthesis") and settings["response_format"] is None:
        raise InputError("A judge is only asked with decision='judge' or 'synthesis', or for a response_format.")
    return _given("judge", settings["judge"], settings["timeout"])


def choose_critic(settings: DebateSettings, members: Sequence[Member]) -> Member | None:
    if not settings["refute"]:
        if settings["critic"] is not None:
            warn_unused("critic is not used, because refute is off.")
        return None
    if settings["critic"] is not None:
        return _given("critic", settings["critic"], settings["timeout"])
    critic = _stand_in("critic", members)
    if critic is None and settings["rounds"] > 1:
        warn_unused("No turn is reviewed, because every agent is a graph that might run tools as critic. Give critic=.")
    return critic


def _given(role: str, given: JudgeOrCritic, timeout: float | None) -> Member:
    return member_of(given if isinstance(given, Agent) else Agent(role, given), timeout)


def _stand_in(role: str, members: Sequence[Member]) -> Member | None:
    """The first agent's model that runs no tools."""
    return next((Member(role, member.without_tools) for member in members if member.without_tools), None)
