"""A trace, as a file and as a page."""

import json
import os
from html import escape

from pydantic import ValidationError

from unsway.errors import InputError
from unsway.storage.files import write_whole
from unsway.storage.tables import read_text
from unsway.traces.records import FORMAT, VERSION, TraceRecord


class Trace(TraceRecord):
    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, json.dumps(self.model_dump()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        try:
            data = json.loads(read_text(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is damaged or not a trace: it is not valid JSON.") from error
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError(f"{path} is not a trace. `unsway ask --trace FILE` writes one.")
        if isinstance(data.get("version"), int) and data["version"] > VERSION:
            raise InputError(f"{path} is a trace of version {data['version']}; upgrade unsway.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error

    def to_html(self) -> str:
        from unsway.traces.page import render  # its libraries are slow to load

        return render([("Trace", self)])

    def _repr_html_(self) -> str:
        page = escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'
