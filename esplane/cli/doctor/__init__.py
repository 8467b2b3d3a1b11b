"""esplane doctor: what would stop a first start on this machine, and how to mend it."""
