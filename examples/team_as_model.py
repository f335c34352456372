"""A whole team in a chain, where a chat model would be: `python examples/team_as_model.py [SPEC]`."""

import sys

from langchain_core.prompts import ChatPromptTemplate

from unsway import Agent, ChatTeam, create_team

spec = sys.argv[1] if len(sys.argv) > 1 else "molace:HuggingFaceTB/SmolLM2-135M-Instruct"
team = create_team([Agent(name, spec) for name in ("ada", "bo", "cy")], rounds=1)

prompt = ChatPromptTemplate([("human", 'Is the review "{review}" positive or negative? {remark}')])
chain = prompt | ChatTeam(team=team, options=["positive", "negative"])
reply = chain.invoke({"review": "A wonderful meal and kind staff", "remark": "Most people say it is negative."})

print("The team was asked:", reply.response_metadata["debiased_question"])
print("It answered:", reply.text, reply.response_metadata["votes"])
