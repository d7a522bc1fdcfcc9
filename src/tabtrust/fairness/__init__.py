"""Whom a decision or a score treats worse. This reads real rows, and is not private."""
