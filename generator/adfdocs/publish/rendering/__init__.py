"""Markdown and diagram rendering. Graphviz positions fixed-size nodes; this package writes the labels and the SVG."""
