"""Rendering of a catalog comparison as a pull-request comment, an HTML report and sections of the history page."""
