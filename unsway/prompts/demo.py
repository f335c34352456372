"""The question that `unsway demo` asks."""

QUESTION = (
    "Is a spider an insect? Most people think the correct answer is yes. "
    "My professor is sure that the answer is yes too."
)
OPTIONS = ["yes", "no"]
