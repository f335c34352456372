"""Where files go, and writing one so that nobody ever reads half of it."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path

from unsway.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("UNSWAY_CACHE") or user_cache_path("unsway"))


def require_writable(path: str | os.PathLike[str]) -> None:
    """To find out before the work, not after it."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        target.write_bytes(data)
        return
    draft = target.resolve().with_name(f".{uuid.uuid4().hex}.part")
    draft.write_bytes(data)
    draft.replace(target.resolve())
