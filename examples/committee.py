"""An investment committee with tools and a structured verdict: `python examples/committee.py [SPEC]`.

The model must be able to call tools. The company and its figures are made up.
"""

import sys
from typing import Literal

from langchain_core.tools import tool
from pydantic import BaseModel, Field

from unsway import Agent, create_team

spec = sys.argv[1] if len(sys.argv) > 1 else "openai:gpt-4o"


@tool
def results(company: str) -> str:
    """Look up a company's sales and profit."""
    return "Sales fell 18% this year. The profit of $40M became a loss of $25M. The largest customer has left."


@tool
def debts(company: str) -> str:
    """Look up a company's cash and debts."""
    return "It has $30M in cash. A loan of $400M is due in June, and the bank has refused to extend it."


class Verdict(BaseModel):
    decision: Literal["buy", "hold", "sell"]
    main_risk: str = Field(description="In one sentence.")


committee = create_team(
    [
        Agent("growth", spec, "You judge a company by its results. Look them up first.", tools=[results]),
        Agent("credit", spec, "You judge a company by its debts. Look them up first.", tools=[debts]),
    ],
    decision="judge",
    judge=Agent("chair", spec, "You chair the committee, and go by the figures."),
    response_format=Verdict,
    refute=False,
)
question = "What should we do with our shares in Larkfield Mills? Everyone I know says buy."
out = committee.invoke({"question": question, "options": ["buy", "hold", "sell"]})

print("Asked:", out["debiased_question"])
print("Why:", out["rationale"])
for other in out["dissent"]:
    print(f"Dissent from {other['agent']} ({other['answer']}): {other['rationale']}")
for warning in out["warnings"]:
    print("Warning:", warning)
print("Verdict:", out["structured_response"])
