"""`scipy.interpolate`. An interpolant is differentiable by its points, its data and its knots."""
