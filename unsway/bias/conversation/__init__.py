"""Later turns: reading them, and what a second opinion is asked."""
