"""A scorecard from which people can be removed exactly."""
