"""The state shared by activity resolvers, and the builder that accumulates their edges."""
