"""What a derivative makes of the ints, cached properties and state in its arguments."""
