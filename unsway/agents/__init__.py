"""Agents: who answers, on which model, and how a reply becomes a vote."""
