"""The kinds of test, a module each: what it asks of a source, and its verdict. Nothing here knows pytest."""
