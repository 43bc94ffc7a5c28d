"""`cargo xtask compare`: times us beside the other readers and the machine's bare limits."""
