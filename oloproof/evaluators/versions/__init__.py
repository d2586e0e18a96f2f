"""What an evaluator's version covers: its settings, and any code that is not ours."""
