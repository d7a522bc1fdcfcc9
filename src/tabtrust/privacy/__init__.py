"""The budget, the curator whose views alone hold private rows, and discovery of a schema."""
