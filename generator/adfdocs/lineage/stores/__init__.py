"""Resolution of linked services and datasets to stores and data locations."""
