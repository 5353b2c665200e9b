"""`scipy.stats`: the common distributions."""
