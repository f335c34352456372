"""The command line's runs, kept in SQLite or PostgreSQL together with their team."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from unsway.errors import InputError
from unsway.graphs.state import STATE_VERSION
from unsway.graphs.team.plan import TeamPlan
from unsway.storage.checkpoints import Store
from unsway.types import Task


@dataclass(frozen=True)
class StoredRun:
    thread: str
    plan: TeamPlan
    task_digest: str

    @classmethod
    def of(cls, thread: str, plan: TeamPlan, task: Task) -> "StoredRun":
        return cls(thread, plan, hashlib.sha256(json.dumps(task, sort_keys=True).encode()).hexdigest())

    @classmethod
    async def find(cls, store: Store, thread: str) -> "StoredRun | None":
        if (checkpoint := await store.aget_tuple({"configurable": {"thread_id": thread}})) is None:
            return None
        metadata: Any = checkpoint.metadata
        if "unsway_team" not in metadata:
            raise InputError(f"The thread {thread!r} was not started by `unsway ask`.")
        if metadata["unsway_state_version"] > STATE_VERSION:
            raise InputError(f"The thread {thread!r} is of version {metadata['unsway_state_version']}; upgrade unsway.")
        return cls(thread, TeamPlan.model_validate_json(metadata["unsway_team"]), metadata["unsway_task"])

    @property
    def config(self) -> RunnableConfig:
        metadata = {"unsway_team": self.plan.model_dump_json(exclude_none=True), "unsway_task": self.task_digest}
        return {"configurable": {"thread_id": self.thread}, "metadata": metadata}
