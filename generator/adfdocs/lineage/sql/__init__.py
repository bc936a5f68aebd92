"""SQL in activities: its lineage, and the rows that a Lookup returns from control tables and seed scripts."""
