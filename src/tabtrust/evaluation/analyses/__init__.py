"""The regressions that a user names, fitted to the real rows and to the release."""
