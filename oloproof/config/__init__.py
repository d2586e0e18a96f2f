"""The project and its release policy, checked before anything runs."""
