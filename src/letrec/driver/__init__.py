"""From a call to its code: one at hand, one on disk, or a new one."""
