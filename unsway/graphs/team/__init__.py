"""A team: its graph, its files and its chat model."""
