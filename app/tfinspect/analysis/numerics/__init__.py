"""Where a NaN or an Inf was born, why, and where it went."""
