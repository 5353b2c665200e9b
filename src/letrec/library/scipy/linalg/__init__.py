"""`scipy.linalg`. Nothing is ever overwritten, which `overwrite_a` and its like only allow."""
