"""The data model shared by all layers: definitions are the input, and the catalog is the output."""
