"""Finding out, privately, whatever the schema does not say of each column.

Common values are released first; the remaining cells vote on what they are; numbers and dates
are then cut into ranges. Every decision here reads public or already noised values only.
"""
