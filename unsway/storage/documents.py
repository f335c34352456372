"""Opening a JSON file of one of our own formats."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from unsway.errors import InputError
from unsway.runtime.json_replies import problem_in
from unsway.storage.files import MAX_BYTES
from unsway.storage.tables import FilePath, read_text

Document = TypeVar("Document", bound=BaseModel)


class OtherFormat(InputError):
    pass


def read_document(
    path: FilePath, shape: type[Document], noun: str, maker: str, most_bytes: int = MAX_BYTES
) -> Document:
    """The defaults of the shape's `format` and `version` say what this release reads."""
    try:
        data = json.loads(read_text(path, most_bytes))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged or not {noun}: it is not valid JSON.") from error
    if not isinstance(data, dict) or data.get("format") != shape.model_fields["format"].default:
        raise OtherFormat(f"{path} is not {noun}. `{maker}` writes one.")
    if isinstance(data.get("version"), int) and data["version"] > shape.model_fields["version"].default:
        raise InputError(f"{path} is {noun} of version {data['version']}; upgrade unsway.")
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path} is damaged at {problem_in(error)}.") from None
