"""From a reply to a vote."""
