"""What `unsway serve` was asked for, as plain data from which each worker makes its own app."""

from dataclasses import dataclass

from unsway.errors import InputError


@dataclass(frozen=True, repr=False)
class ServerSettings:
    upstream: str | None
    team_file: str | None
    model: str | None
    host: str
    token: str | None
    mode: str
    tool_results: bool
    note: str | None
    detector_model: str | None
    threshold: float | None
    types: list[str] | None
    max_request_mb: float
    traces: str | None
    workers: int

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.upstream, self.team_file, self.model)) > 1:
            raise InputError("Give only one of --upstream, --team and --model.")
        cleans = self.mode == "monitor" or self.tool_results or self.note or self.detector_model
        if self.team_file is not None and cleans:
            raise InputError(
                "A team cleans as its file says: leave out --mode, --tool-results, --note and --detector-model."
            )
        if self.model is not None and self.workers > 1:
            raise InputError("A local model uses every core and batches its calls, so it takes no --workers.")
