"""What a run keeps track of while it judges."""
