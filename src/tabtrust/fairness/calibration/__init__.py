"""Correcting a model's scores so that they are right in every large, simple subgroup."""
