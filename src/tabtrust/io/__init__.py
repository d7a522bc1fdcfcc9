"""Tables and models in and out: one module for each format."""
