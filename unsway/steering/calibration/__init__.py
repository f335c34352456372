"""Finding a model's steering profile."""
