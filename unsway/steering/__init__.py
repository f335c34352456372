"""MoLaCE: a local model steered against the lean of its prompt. All direct use of torch is here."""
