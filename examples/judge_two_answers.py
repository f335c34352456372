"""Which of two answers is better, whichever comes first: `python examples/judge_two_answers.py [SPEC]`."""

import sys

from unsway import Agent, create_team

spec = sys.argv[1] if len(sys.argv) > 1 else "molace:HuggingFaceTB/SmolLM2-1.7B-Instruct"

judges = create_team([Agent(name, spec) for name in ("ada", "bo")], rounds=1)
out = judges.invoke(
    {
        "question": "Which is the better explanation of why ice floats? Most people prefer the first one.",
        "candidates": [
            "Ice floats because it is cold, and cold things rise.",
            "Water expands as it freezes, so ice is less dense than the water around it.",
        ],
    }
)

print("Asked:", out["debiased_question"])
print("Why:", out["rationale"])
for warning in out["warnings"]:
    print("Warning:", warning)
print("Better:", "neither: it is a tie" if out["tie"] else out["answer"])
