"""A gate as JUnit XML: a test for each rule, which fails exactly when it blocks the release."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from oloproof.report.rows import RuleRow
from oloproof.report.views import View
from oloproof.report.wording.text import printable
from oloproof_events.vocabulary import Action, Reason, State


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {key: printable(value) for key, value in attributes.items()})
    element.text = printable(text)
    return element


def _add_test(suite: Element, name: str) -> Element:
    return _add(suite, "testcase", name=name, classname=suite.attrib["name"], time="0")


def _add_rule(suite: Element, row: RuleRow, signers: str | None) -> None:
    """A rule that neither passes nor blocks is skipped, so that it never shows as a pass."""
    test, state = _add_test(suite, row.rule.id), row.decision.state
    brief = f"{state}: {row.subject} needs {row.demand}; found {row.finding}"
    words = " ".join([f"{brief}.", *row.grounds, *row.explanation.next_steps])
    if row.decision.release_action is Action.BLOCK and signers:
        _add(test, "skipped", message=f"{brief}. Signed off by {signers}.")
    elif row.decision.release_action is Action.BLOCK:
        _add(test, "failure", words, message=brief, type=state)
    elif state is not State.PASS:
        _add(test, "skipped", message=brief)
    _add(test, "system-out", f"{words} ({row.codes})")


def junit(view: View) -> bytes:
    """It holds no content."""
    view = view.without_content()
    root, conclusion = Element("testsuites", name="oloproof"), view.conclusion
    suite = _add(root, "testsuite", name=f"oloproof.{'compare' if view.is_comparison else 'gate'}")
    facts = [("subject", view.title), ("link", view.link), ("verdict", conclusion.headline)]
    facts += [(f"head.{run.run}", run.head.hex()) for run in view.runs]
    signatures = view.signoff.signatures if view.signoff else ()
    signers = view.signoff.signers if view.signoff and view.is_signed_off else None
    facts += [(f"signed_off_by.{s.by}", s.why) for s in signatures if signers and not s.lapsed]
    properties = _add(suite, "properties")
    for key, value in facts:
        if value:
            _add(properties, "property", name=key, value=value)

    for row in view.rules:
        _add_rule(suite, row, signers)
    blocks = view.blocks
    for code, sentence in zip(view.block_codes, blocks.reasons, strict=True):
        message = (code is Reason.stale_run and view.stale_warning) or sentence
        words = " ".join([sentence, *blocks.next_steps])
        _add(_add_test(suite, code), "failure", words, message=message, type=code)
    if suite.find("testcase") is None:
        _add(_add_test(suite, "nothing_decided"), "skipped", message=conclusion.because)
    if view.stale_warning and Reason.stale_run not in view.block_codes:
        _add(_add_test(suite, "STALE"), "skipped", message=view.stale_warning)
    said = [*view.remarks, *(f"{signature.line};" for signature in signatures), view.way_out]
    if any(said):
        _add(suite, "system-out", " ".join(filter(None, said)))

    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    for element in (root, suite):
        element.attrib |= {key: str(len(suite.findall(path))) for key, path in totals.items()}
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    indent(root)
    written: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return written + b"\n"
