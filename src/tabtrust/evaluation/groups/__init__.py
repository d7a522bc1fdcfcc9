"""One audit of the groups, run on the real table and on the release."""
