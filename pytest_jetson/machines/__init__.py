"""Child processes, on this machine or on a board over SSH, and the cache that they fill."""
