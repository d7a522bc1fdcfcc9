"""Laws between columns: found privately, confirmed by a fresh count, and then never broken."""
