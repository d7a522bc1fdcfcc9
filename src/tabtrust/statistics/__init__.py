"""Private statistics and regressions, each with an interval that counts the noise."""
