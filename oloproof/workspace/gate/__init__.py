"""How a workspace decides a run: the owner's policy, the pinned suite and the ruling."""
