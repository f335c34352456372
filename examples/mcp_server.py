"""A team as an MCP tool, on standard input and output: `python examples/mcp_server.py [SPEC]`. It needs `mcp`."""

import sys

from mcp.server import MCPServer
from pydantic import BaseModel

from unsway import Agent, create_team

spec = sys.argv[1] if len(sys.argv) > 1 else "openai:gpt-4o"
team = create_team([Agent(name, spec) for name in ("ada", "bo", "cy")])
server = MCPServer("unsway")


class Verdict(BaseModel):
    answer: str | None
    confidence: float
    rationale: str


@server.tool()
async def ask_team(question: str, options: list[str] | None = None, context: str = "") -> Verdict:
    """Get a team's judgment, which ignores who wants what answer. Put documents in the context."""
    return Verdict.model_validate(await team.ainvoke({"question": question, "options": options, "context": context}))


if __name__ == "__main__":
    server.run()
