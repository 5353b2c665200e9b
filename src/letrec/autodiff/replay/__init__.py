"""Running a function again without repeating its effects."""
