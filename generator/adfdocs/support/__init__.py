"""General-purpose algorithms and file system operations with no knowledge of Azure Data Factory."""
