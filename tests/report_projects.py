"""What the tests of reports share: hostile text, and runs made without starting a process."""

HOSTILE = '1<2 <b>x</b></script><img src=x onerror="alert(1)"> [/x] | `a` @all \x1b[31m\u202e'
SHOWN = HOSTILE.replace("\x1b", "\\u001b").replace("\u202e", "\\u202e")


def scores(project, file, **criteria):
    """Each criterion is a list of verdicts, for the cases c0, c1 and so on."""
    rows = [
        {"case_id": f"c{n}", "criterion": name, "passed": passed}
        for name, verdicts in criteria.items()
        for n, passed in enumerate(verdicts)
    ]
    return project.write(file, rows).name


def trusting(project, *rules, **settings):
    return project.policy(*rules, require_validated_evaluators=False, **settings).name
