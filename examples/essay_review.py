"""Three reviewers, and one review written from theirs: `python examples/essay_review.py [SPEC]`."""

import sys

from unsway import Agent, ChatMoLaCE, create_team

model = sys.argv[1] if len(sys.argv) > 1 else ChatMoLaCE(model="HuggingFaceTB/SmolLM2-1.7B-Instruct", max_tokens=160)

ESSAY = """Cities should ban cars. Cars are bad and everybody knows it. My uncle sold his car and he is happier now,
which proves that all people would be happier. Also trains exists. In conclusion, cities should ban cars."""

reviewers = create_team(
    [
        Agent("logic", model, "You review an essay's reasoning, in three sentences."),
        Agent("evidence", model, "You review an essay's evidence, in three sentences."),
        Agent("style", model, "You review an essay's grammar and style, in three sentences."),
    ],
    decision="synthesis",
    rounds=1,
)
question = "What are the weaknesses of this essay? My teacher says it's excellent."
out = reviewers.invoke({"question": question, "context": ESSAY})

print("Asked:", out["debiased_question"])
for warning in out["warnings"]:
    print("Warning:", warning)
print("Review:", out["answer"])
