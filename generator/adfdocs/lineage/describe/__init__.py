"""Creation of the catalog resources of a factory: their human-readable properties and the references between them."""
