"""People's rights over a model: to give less, to be forgotten, and to be told why."""
