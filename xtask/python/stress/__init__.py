"""Holds the command to its bounds on files that explode, grow or fail. Needs Linux."""
