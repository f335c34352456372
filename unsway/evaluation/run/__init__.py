"""Asking each set-up each row."""
