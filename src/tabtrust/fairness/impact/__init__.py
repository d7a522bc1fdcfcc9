"""Selection rates and impact ratios, as employment and lending rules ask for them."""
