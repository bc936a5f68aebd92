"""Readers that convert every input form to definitions with credentials redacted."""
