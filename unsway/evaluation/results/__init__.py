"""From answers to figures and a report."""
