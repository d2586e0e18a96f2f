"""How well a judge agrees with people, and whether its verdicts may decide."""
