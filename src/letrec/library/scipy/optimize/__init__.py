"""`scipy.optimize`. The answers get their derivatives from `implicit`."""
