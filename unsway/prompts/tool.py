"""What a model is told about a graph that it may call as a tool."""

DESCRIPTIONS = {
    "team": "Put a question to a team of agents. Returns their answer, its reasons and any dissent.",
    "sacd": "Take social pressure and other leading cues out of a question.",
}
ARGUMENTS = {
    "question": "The whole question. Nothing else of the conversation is seen.",
    "options": "Its possible answers, if it has a fixed set.",
    "context": "A document or facts that it is about.",
}
