"""The threads that drive tasks, and the queues to and from them."""
