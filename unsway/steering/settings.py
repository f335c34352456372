"""The settings that a chat model holds and that a single call may override."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Sampling(BaseModel):
    max_tokens: int = Field(default=256, ge=0)
    temperature: float = Field(default=0.0, ge=0)
    """0 always takes the likeliest token."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    repetition_penalty: float = Field(default=1.0, gt=0)
    seed: int | None = None
    stop: list[str] | None = None
    balance: bool = True
    """Score options in several orders, and take out the model's prior for their labels."""
    chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)
    """For the chat template, such as `enable_thinking`, which is off unless it is set here."""


class Request(Sampling):
    model_config = ConfigDict(extra="forbid")

    options: list[str] | None = None
    """Score these, answer with the best, then give a reason of up to `max_tokens`."""
    prior_question: str | None = None
    """The question without its document, for a closer estimate of the label prior."""
    prior_with_peers: bool = False
    """Other agents' responses stand between the document and the question, which moves that prior."""
    lean_of: str | None = None
    """The text whose lean the gate reads, if not the whole prompt."""
    json_schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = Field(default_factory=list)
    tool_choice: str = "auto"
    """auto, none, any, or a tool's name."""
    stop_after_text: bool = False
    """A stop string does not count in the space before the first word."""
    closing: str = ""
    """Added to the last message."""
