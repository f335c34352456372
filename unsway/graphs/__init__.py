"""The LangGraph wiring."""
