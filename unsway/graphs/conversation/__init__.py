"""Preparing a conversation for a model."""
