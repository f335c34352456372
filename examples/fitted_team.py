"""Fit a team, and let it say when it is unsure: `python examples/fitted_team.py`. It needs no key.

The members are scripted, and make mistakes at a set rate. For real ones, give each `Agent` a spec instead.
"""

import random
import re

from unsway import Agent, ScriptedChatModel, create_team, fit_team


def member(name: str, skill: float) -> Agent:
    def add(prompt: str) -> str:
        chance, total = random.Random(name + prompt), sum(map(int, re.findall(r"\d+", prompt)))
        return f"Answer: {total if chance.random() < skill else total + chance.choice([-1, 1, 10])}"

    return Agent(name, ScriptedChatModel(replies=add))


agents = [member("ada", 0.6), member("bo", 0.8), member("cy", 0.4), member("di", 0.75), member("ed", 0.65)]
fit = fit_team(agents, [{"question": f"What is {n} plus 17?", "answer": str(n + 17)} for n in range(100)])
print(fit, end="\n\n")

team = create_team(agents, fit=fit, min_confidence=0.8)
for n in range(200, 208):
    out = team.invoke({"question": f"What is {n} plus 17?"})
    print(
        f"{n} + 17 = {out['answer'] or 'not sure'}: confidence {out['confidence']:.2f}, {out['usage']['calls']} calls"
    )
