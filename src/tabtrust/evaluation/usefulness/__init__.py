"""What a released table is good for, measured as by Tao et al. (2021)."""
