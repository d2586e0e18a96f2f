"""What clients, workers, collectors and the server say to each other."""
