"""The coarsest table on which a model does nearly as well."""
