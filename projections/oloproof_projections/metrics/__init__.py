"""From verdicts to metrics: each case's place in the counts, and the interval that applies."""
