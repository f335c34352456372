"""Identical deterministic calls are made once: across methods, threads and restarts."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration

from unsway.runtime.replies import has_broken_off

REUSED = "unsway_reused"


class CallCache(BaseCache, BaseCallbackHandler):
    """For `invoke` only. Give it to a model both as its cache and as a callback.

    A miss claims the call for its thread, and others who want the same wait for the reply or the error.
    """

    def __init__(self, path: Path | None, model: BaseChatModel) -> None:
        self._path, self._model = path, model
        self._claims: dict[int, str] = {}
        self._changed = threading.Condition()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        """Opened on first use, when the run's folder exists."""
        database = sqlite3.connect(self._path or "", check_same_thread=False, isolation_level=None)
        database.execute("PRAGMA synchronous = OFF")  # safe against a kill, and no wait for the disk
        database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT)")
        return database

    def lookup(self, prompt: str, llm_string: str) -> list[ChatGeneration] | None:
        key = _key(prompt, llm_string)
        with self._changed:
            self._changed.wait_for(lambda: key not in self._claims.values())
            found = self._database.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
            if found is None:
                self._claims[threading.get_ident()] = key
                return None
        reply = AIMessage(**json.loads(found[0]))
        reply.response_metadata[REUSED] = True
        return [ChatGeneration(message=reply)]

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Any]) -> None:
        message = return_val[0].message
        reply = message.model_dump(include={"content", "additional_kwargs", "response_metadata", "usage_metadata"})
        with self._changed:
            if not has_broken_off(message, self._model):  # or its retry would get the same
                row = _key(prompt, llm_string), json.dumps(reply, default=str)
                self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", row)
            self._release()

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        with self._changed:
            self._release()

    def clear(self, **_: Any) -> None:
        with self._changed:
            self._database.execute("DELETE FROM replies")

    def _release(self) -> None:
        self._claims.pop(threading.get_ident(), None)
        self._changed.notify_all()


def _key(prompt: str, llm_string: str) -> str:
    return hashlib.sha256(f"{llm_string}\0{prompt}".encode(errors="replace")).hexdigest()
