"""The journal as an audit trail."""

import re
from datetime import datetime

from msgspec import Struct

from oloproof.report.wording.signoff import ERASED, listed
from oloproof.store.signing import key_text
from oloproof.web.paging import Paged, PageNumber
from oloproof.workspace.protocol.runs import content_words
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route
from oloproof_events import journal as review
from oloproof_events import workspace as acts
from oloproof_events.content import Content
from oloproof_events.journal import JournalEvent


class AuditQuery(Struct):
    page: PageNumber = 1


class AuditLine(Struct):
    seq: int
    at: datetime | None
    by: str
    what: str
    run: str | None


def _told(event: JournalEvent, content: Content) -> tuple[str, str | None]:
    """What happened, and to which run."""
    match event:
        case acts.MemberInvited():
            return f"Invited {event.name} as {event.role}", None
        case acts.MemberJoined():
            return "Chose a password", None
        case acts.MemberRoleChanged():
            return f"Changed the role of {event.name} to {event.role}", None
        case acts.PasswordLinkMade():
            return f"Made a password link for {event.name}", None
        case acts.MemberRemoved():
            return f"Removed {event.name}", None
        case acts.TokenCreated():
            scope = f" for {event.project}" if event.project else ""
            promote = ", which may promote a baseline" * event.promote
            return f"Created the {event.role} token {event.name}{scope}{promote}", None
        case acts.TokenRevoked():
            return f"Revoked the token {event.name}", None
        case acts.PolicySet():
            rules = ", ".join(rule.id for rule in event.policy.rules)
            vouched = f", vouching for {len(event.validations)} judge(s)" * bool(event.validations)
            terms = f"({rules}){vouched}{', with no sign-off' * (not event.signoff)}"
            return f"Set the policy of {event.project} {terms}, pinning", event.like.run
        case acts.BaselineSet():
            return f"Set the baseline of {event.project}", event.baseline.run
        case acts.AttemptSuperseded():
            return (
                f"Superseded an attempt: {content.value(event.reason, '(erased)')}",
                event.attempt,
            )
        case acts.RunPushed():
            return f"Pushed a run with {content_words(event.sent, event.dropped)}", event.run
        case acts.RunPushedAgain():
            return "Pushed again what was here already", event.run
        case acts.RunSignedOff():
            waived = ", ".join(f"{made.rule_id} ({made.state})" for made in event.waived)
            return (
                f"Signed off, waiving {waived} under policy {event.policy} on evidence "
                f"{event.evidence}: {content.value(event.reason, ERASED)}",
                event.run,
            )
        case acts.SignoffWithdrawn():
            return "Withdrew their sign-off", event.run
        case acts.RunRuled():
            gate = f"{event.gate.release_action} (exit {event.gate.exit_code})"
            signed = f", signed by {listed(event.signed_off_by)}" * bool(event.signed_off_by)
            return f"Asked for the gate: {gate}{signed}", event.run
        case acts.ComparisonPushed():
            return f"Pushed a comparison against {event.baseline}", event.candidate
        case acts.RunnerRegistered():
            return f"Registered the runner {event.name}, {key_text(event.key)}", None
        case acts.RunnerRevoked():
            return f"Revoked the runner {event.name}", None
        case acts.CredentialSet():
            hosts = ", ".join(content.value(event.hosts, ["(erased)"]))
            return f"Set the credential {event.name} for {hosts}", None
        case acts.CredentialDeleted():
            return f"Deleted the credential {event.name}", None
        case acts.JobMoved():
            return f"The job {event.job} is now {event.state}", None
        case acts.JobCancelled():
            return f"Cancelled the job {event.job}", None
        case review.ReviewOpened(sample=sample):
            return f"Drew {len(sample.units)} cases for review of {sample.criterion}", sample.run
        case review.LabelRecorded():
            return f"Labelled a case for {event.criterion}", event.run
        case review.LabelWithdrawn():
            return f"Took back a label for {event.criterion}", event.run
        case acts.CaseSkipped():
            return f"Skipped a case for {event.criterion}, with a note", event.run
        case acts.ProjectErasureOrdered():
            cases = ", ".join(event.cases) or "every case"
            return f"Erased {', '.join(event.categories)} of {cases} in {event.project}", None
        case review.SampleDrawn():
            return f"The sample for {event.criterion} took effect", event.run
        case review.ReviewClosed():
            return f"Closed the review of {event.criterion}", event.run
        case review.CollectorSet():
            return f"Set the collector of {event.project} to {event.address or 'none'}", None
        case acts.ErasureOrdered():
            return f"Erased {', '.join(event.categories)}", event.run
    return re.sub("(?<=.)([A-Z])", r" \1", type(event).__name__).capitalize(), None


def audit_trail(call: RequestContext, query: AuditQuery) -> HtmlPage:
    with call.space.reading() as ledger:
        paged, journal = Paged(ledger.trail, query.page, 50, last_first=True), ledger.journal
        lines = [
            AuditLine(seq, getattr(e, "at", None), getattr(e, "by", ""), *_told(e, journal.content))
            for seq, e in paged.items
        ]
        return HtmlPage("audit.html", {"paged": paged, "lines": lines, "head": journal.head.hex()})


ROUTES = (Route("GET", "/w/{workspace}/audit", Audience.owner, audit_trail),)
