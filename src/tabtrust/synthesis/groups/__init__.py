"""Groups measured against a decision, so that an outsider can audit the release."""
