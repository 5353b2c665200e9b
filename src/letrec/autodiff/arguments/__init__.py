"""What a derivative does with its arguments: their ints, links, scratch and state."""
