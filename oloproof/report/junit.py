"""A gate as JUnit XML: a test for each rule, which fails exactly when the rule blocks."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from oloproof.report import numbers
from oloproof.report.text import printable
from oloproof.report.verdict import grounds, verdict
from oloproof.report.views import View
from oloproof_events.vocabulary import Action, Reason, State
from oloproof_projections.gate.reasons import MEANINGS


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {key: printable(value) for key, value in attributes.items()})
    element.text = printable(text)
    return element


def junit(view: View) -> bytes:
    """A rule that neither passes nor blocks is skipped, so that it never shows as a pass."""
    root = Element("testsuites", name="oloproof")
    name = "oloproof.compare" if view.is_comparison else "oloproof.gate"
    suite, found = _add(root, "testsuite", name=name), verdict(view)
    facts = [("subject", view.title), ("link", view.link), ("verdict", found.headline)]
    facts += [(f"head.{run.run}", run.head.hex()) for run in view.runs]
    properties = _add(suite, "properties")
    for key, value in facts:
        if value:
            _add(properties, "property", name=key, value=value)

    for rule, decision, metric in view.rulings:
        case = _add(suite, "testcase", name=rule.id, classname=name, time="0")
        brief = (
            f"{decision.state}: {numbers.scoped(rule.metric, rule.scope)} needs "
            f"{numbers.demand(rule, metric)}; found {numbers.finding(rule, metric)}"
        )
        words = " ".join([f"{brief}.", *grounds(view, rule, decision, metric)])
        if decision.release_action is Action.BLOCK:
            steps = [view.addressed(MEANINGS[reason].next_step) for reason in decision.reasons[:1]]
            _add(case, "failure", " ".join([words, *steps]), message=brief, type=decision.state)
        elif decision.state is not State.PASS:
            _add(case, "skipped", message=brief)
        _add(case, "system-out", f"{words} ({', '.join(decision.reasons)})")

    unfinished = [Reason.partial_run] if any(run.partial for run in view.runs) else []
    for reason in view.gate.reasons if view.gate else unfinished:
        case = _add(suite, "testcase", name=reason, classname=name, time="0")
        meaning = MEANINGS[reason]
        _add(case, "failure", " ".join(meaning), message=meaning.sentence, type=reason)
    if suite.find("testcase") is None:
        case = _add(suite, "testcase", name="nothing_decided", classname=name, time="0")
        _add(case, "skipped", message=found.because)
    if found.notes:
        _add(suite, "system-out", " ".join(found.notes))

    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    for element in (root, suite):
        element.attrib |= {key: str(len(suite.findall(path))) for key, path in totals.items()}
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    indent(root)
    written: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return written + b"\n"
