"""Generation of pages, diagrams, the search index and exports from a catalog."""
