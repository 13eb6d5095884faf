"""From outputs to figures, with a file for each task. Limits are applied later, by the checks."""
