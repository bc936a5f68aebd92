"""Catalog loading: from inputs, from a saved catalog, or from a git revision."""
