"""One protocol for whatever can answer, and an adapter for each kind of model."""
