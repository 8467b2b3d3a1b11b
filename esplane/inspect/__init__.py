"""What a path did to ESP and AH, read from a capture with no keys."""
