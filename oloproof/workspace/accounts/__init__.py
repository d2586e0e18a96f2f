"""Who and what a workspace trusts: members, tokens, runners and credentials."""
