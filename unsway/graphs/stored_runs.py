"""The command line's runs, kept in SQLite or PostgreSQL together with their team."""

import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from unsway.errors import InputError, RunError, first_line
from unsway.graphs.state import STATE_VERSION
from unsway.graphs.team_plan import TeamPlan
from unsway.questions import Task
from unsway.storage.files import cache_folder, require_writable

Store = BaseCheckpointSaver[Any]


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


@asynccontextmanager
async def open_store(location: str | None) -> AsyncIterator[Store]:
    """`location` is a SQLite file or a postgresql:// URL; by default, a file in the user's cache."""
    if location is None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        location = str(cache_folder() / "runs.sqlite")
    saver: Any
    if location.startswith(("postgres://", "postgresql://")):
        try:
            from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver as saver
        except ImportError as error:
            raise InputError("PostgreSQL needs unsway's 'postgres' extra: pip install '.[postgres]'.") from error
    elif "://" in location:
        raise InputError("--checkpoints takes a SQLite file's path or a postgresql:// URL.")
    else:
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver as saver

        require_writable(location)
    async with AsyncExitStack() as stack:
        try:
            store = await stack.enter_async_context(saver.from_conn_string(location))
            await store.setup()
        except Exception as error:
            raise RunError(f"Cannot open the checkpoints at {location}: {first_line(error)}") from None
        yield store
