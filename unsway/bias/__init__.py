"""Finding pressure in a prompt, and taking it out without losing the evidence."""
