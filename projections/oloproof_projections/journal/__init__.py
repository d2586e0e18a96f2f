"""A store's journal, folded: its runs, samples, labels and evaluator versions."""
