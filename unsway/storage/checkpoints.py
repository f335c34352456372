"""Opening the command line's checkpoints, in SQLite or PostgreSQL, for one thread and one process at a time."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from langgraph.checkpoint.base import BaseCheckpointSaver

from unsway.errors import InputError, RunError, first_line
from unsway.runtime.redaction import remember_secret
from unsway.storage.files import cache_folder, require_writable

Store = BaseCheckpointSaver[Any]

_POSTGRES = re.compile(r"postgres(?:ql)?://|(?:^| )(?:host|hostaddr|dbname|user|password|service|sslmode) *=")
_AT_IN_QUERY = re.compile(r"://[^/@]*\?\w+=[^/]*@")
_OTHER_DATABASE = re.compile(r"://|^\w\w+:/|\b(?:password|pwd)\s*=|^[^/\\]+:.+@", re.I)


@asynccontextmanager
async def open_store(location: str | None, thread: str) -> AsyncIterator[Store]:
    """`location` is a SQLite file or a PostgreSQL address; by default, a file in the user's cache.

    It may hold a password, so no message quotes it until it is known to be a file's path.
    """
    address = _default_file() if location is None else location.strip()
    async with AsyncExitStack() as stack:
        if _POSTGRES.search(address):
            shown, opening = _postgres_name(address), _open_postgres
        elif _OTHER_DATABASE.search(address):
            raise InputError("--checkpoints takes a SQLite file's path or a postgresql:// URL.")
        else:
            require_writable(address)
            shown, opening = address, _open_sqlite
        try:
            store = await opening(address, thread, stack)
        except InputError:
            raise
        except Exception as error:
            raise RunError(f"Cannot open the checkpoints at {shown}: {first_line(error)}") from None
        yield store


def _default_file() -> str:
    path = cache_folder() / "runs.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        require_writable(path)
        if path.exists():
            path.chmod(0o600)
    except (OSError, InputError):
        raise InputError(
            f"Cannot write to the cache at {path.parent}. Set UNSWAY_CACHE to a folder that can be written, "
            "or give --checkpoints FILE."
        ) from None
    return str(path)


async def _open_sqlite(address: str, thread: str, stack: AsyncExitStack) -> Store:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    real = Path(address).resolve()
    real.touch(mode=0o600)  # it holds users' questions, and SQLite gives its other files the same mode
    claim = FileLock(f"{real}-{_lock_number(thread):x}.lock", blocking=False)
    try:
        stack.enter_context(claim)
    except TimeoutError:
        raise _in_use(thread) from None
    stack.callback(_remove, claim.lock_file)
    with FileLock(f"{real}.lock"):
        store = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(address))
        await store.setup()
    return store


async def _open_postgres(address: str, thread: str, stack: AsyncExitStack) -> Store:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    store = await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(address))
    connection: Any = store.conn

    async def try_lock(name: str) -> bool:
        cursor = await connection.execute("SELECT pg_try_advisory_lock(%s) AS taken", [_lock_number(name)])
        return bool((await cursor.fetchone())["taken"])

    # Waiting inside PostgreSQL would deadlock with the set-up's CREATE INDEX CONCURRENTLY.
    while not await try_lock("set-up"):
        await asyncio.sleep(0.1)
    await store.setup()
    await connection.execute("SELECT pg_advisory_unlock_all()")
    if not await try_lock(f"thread {thread}"):  # held until the connection ends
        raise _in_use(thread)
    return store


def _postgres_name(address: str) -> str:
    """The server and the database, with nothing that could be part of a password."""
    try:
        import langgraph.checkpoint.postgres  # noqa: F401
        from psycopg import Error, conninfo
    except ImportError as error:
        raise InputError("PostgreSQL needs unsway's 'postgres' extra: pip install '.[postgres]'.") from error
    parts = None
    with suppress(Error):  # its message quotes the address
        parts = {name: str(value) for name, value in conninfo.conninfo_to_dict(address).items()}
    host, port, database = ((parts or {}).get(name, "") for name in ("host", "port", "dbname"))
    # An unescaped / or @ in a password is read as the end of it, and the rest as one of these.
    is_misread = re.search(r"[@=?]", host + database) or re.search(r"[^\d,]", port) or _AT_IN_QUERY.search(address)
    if parts is None or is_misread:
        raise InputError(
            "The PostgreSQL address is not valid. In a URL's password, write / as %2F, @ as %40 and a space as %20; "
            "in key=value form, put the password in single quotes."
        )
    remember_secret(parts.get("password", ""))
    return f"PostgreSQL {host or 'localhost'}:{port or 5432}/{database}"


def _lock_number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"unsway {name}".encode(errors="replace")).digest()[:7])


def _remove(path: str) -> None:
    with suppress(OSError):  # Windows removes it on release instead
        Path(path).unlink()


def _in_use(thread: str) -> InputError:
    return InputError(f"The thread {thread!r} is being run by another process. Wait for it, or choose another.")
