"""Stands in for a model, so that the example runs offline. Like a model, it is sometimes wrong:
it takes "No problem" for a refusal."""


def correct(case) -> bool:
    return case.output.startswith("No") == case.expected.startswith("No")
