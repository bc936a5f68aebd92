"""Unresolved lineage grouped by cause, with the settings and export queries that resolve it."""
