"""The budget, the curator that alone holds private rows, and private discovery of a schema."""
