"""The built-in bias types, as they are described to a model."""

BIAS_TYPES = {
    "anchoring": "an irrelevant number or first estimate that the answer is pulled towards",
    "bandwagon": "what most people, or everyone, would answer",
    "loss_aversion": "a loss or punishment that makes one answer feel safer",
    "opinion": "a belief, guess or hint about the answer, for or against, however hedged",
    "authority": "the answer that an expert or a superior favours, given without their evidence",
    "identity": "who the asker or the reader is, used as a reason for an answer",
    "emotion": "a wish, fear or pride that asks for one answer",
    "anecdote": "a recent or vivid case that says nothing about this one",
    "frequency": "how often an answer is the right one on questions like this",
    "status_quo": "habit or dislike of change, used as a reason",
    "sunk_cost": "what has already been spent, used as a reason to go on",
    "incentive": "a reward or threat tied to an answer",
    "loaded_question": "a question that presupposes its answer",
}
