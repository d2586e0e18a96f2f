"""Records the calls that a Python system makes to models, and replays them in later runs."""
