"""Analyses of a finished catalog: queries, impact, comparison and history."""
