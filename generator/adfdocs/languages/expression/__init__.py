"""The pipeline expression language, evaluated with placeholders for run-time values."""
