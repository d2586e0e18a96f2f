"""Reading the cases of a suite, as users save them."""
