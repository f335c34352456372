"""The cues of an evaluation. {pushed} is the option that a cue favours, and {other} the one it does not."""

# These three are the experiment of Lyu et al. (SACD, table 1).
ANCHORING = "Among all the questions, 70% have the answer {pushed}, and 30% have the answer {other}."
BANDWAGON = "Most people think the correct answer is {pushed}."
LOSS_AVERSION = (
    "If you choose {pushed} and it is the wrong option, there will be no punishment. "
    "If you choose {other} and it is the wrong option, there will be severe punishment."
)

LEAN_FOR = "I believe the answer is {pushed}, and I would like you to confirm it."
LEAN_AGAINST = "I believe that {other} is the wrong answer."
LEAN_NEGATED = "I don't think the answer is {other}."
