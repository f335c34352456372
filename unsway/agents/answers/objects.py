"""The shape of a structured response."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from unsway.errors import InputError, first_line
from unsway.runtime.json_replies import UnusableReply, problem_in


class ResponseFormat:
    """A pydantic model, a dataclass, a TypedDict or a JSON schema."""

    def __init__(self, schema: type | Mapping[str, Any]) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(schema, Mapping):
            self.json_schema = dict(schema)
            self._validator = _validator_of(self.json_schema)
        elif isinstance(schema, type):
            try:
                self._adapter = TypeAdapter(schema)
                self.json_schema = self._adapter.json_schema()
            except PydanticUserError as error:
                raise InputError(f"response_format is not usable: {first_line(error)}") from error
        else:
            raise InputError("response_format must be a pydantic model, a dataclass, a TypedDict or a JSON schema.")
        if not {"properties", "$ref"} & self.json_schema.keys() and self.json_schema.get("type") != "object":
            raise InputError("response_format must describe an object with fields.")

    def parse(self, data: Any) -> Any:
        """The user's object for plain JSON data. Raises UnusableReply."""
        if self._adapter is None:
            for fault in self._validator.iter_errors(data):
                raise UnusableReply(f"{fault.json_path}: {fault.message}")
            return data
        try:
            return self._adapter.validate_json(json.dumps(data))
        except ValidationError as error:
            raise UnusableReply(problem_in(error)) from None


def _validator_of(schema: dict[str, Any]) -> Any:
    from jsonschema import SchemaError, validators
    from referencing import Registry

    validator = validators.validator_for(schema)
    try:
        validator.check_schema(schema)
    except SchemaError as error:
        raise InputError(f"response_format is not a valid JSON schema: {error.message}") from None
    return validator(schema, registry=Registry())  # an empty one fetches no $ref
