"""Findings about how pipelines run, from the catalog alone."""
