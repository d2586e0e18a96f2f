"""One run, folded from its events: its state, cases, slices and spending."""
