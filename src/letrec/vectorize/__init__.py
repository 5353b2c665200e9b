"""Running the trips of a loop side by side."""
