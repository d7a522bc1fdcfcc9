"""How useful and how risky a released table is. This reads real rows, and is not private."""
