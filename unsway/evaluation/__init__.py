"""Measuring methods: data sets, cues, resumable runs, metrics and the report."""
