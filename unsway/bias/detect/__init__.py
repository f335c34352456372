"""Finding pressure."""
