"""Getting numbers, live or from a recording. It knows no verdicts."""
