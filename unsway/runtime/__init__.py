"""Making a call: steps, retries, limits, redaction and loading."""
