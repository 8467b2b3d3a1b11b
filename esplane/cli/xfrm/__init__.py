"""A configuration from the output of `ip xfrm`: read it, then translate it."""
