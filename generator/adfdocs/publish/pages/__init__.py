"""Page content, computed from the catalog for the templates in `templates/pages`."""
