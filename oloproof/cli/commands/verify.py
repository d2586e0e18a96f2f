"""`oloproof verify`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import structs

from oloproof.cli.evidence import named_evidence
from oloproof.cli.shell import AsJson, Config, out, root_of, store_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError, DamagedStore, VerificationError

if TYPE_CHECKING:
    from oloproof.store.verifying import Audit


def _signers(audit: "Audit") -> list[str]:
    from oloproof.store.signing import key_text

    return list(map(key_text, audit.signed_by))


def _summary(audit: "Audit") -> dict[str, Any]:
    from oloproof.store.rejudging import not_judged_again

    return {
        "run_id": audit.state.run,
        "status": audit.state.status,
        "events": audit.state.length,
        "head": audit.state.head.hex(),
        "signed_by": _signers(audit),
        "content": audit.content,
        "withheld": audit.withheld,
        "judgments_repeated": audit.rejudged,
        "not_judged_again": [info.criterion for info in not_judged_again(audit.state)],
        "outputs_masked": audit.masked,
        "hits_checked": audit.hits_checked,
        "hits_from_elsewhere": audit.hits_elsewhere,
    }


def _show(audit: "Audit") -> None:
    from oloproof.store.rejudging import not_judged_again

    state = audit.state
    out().line(f"OK {state.run} [{state.status}]: {state.length} events")
    out().line(f"  head {state.head.hex()}")
    for key in _signers(audit):
        out().line(f"  signed by {key}")
    withheld = f" ({', '.join(audit.withheld)})" if audit.withheld else ""
    counts = ", ".join(
        f"{audit.content[state]} {state}" for state in ("present", "erased", "withheld")
    )
    out().prose(
        f"content: {counts}{withheld}",
        2,
    )
    elsewhere = (
        f" ({audit.hits_elsewhere} more have theirs elsewhere)" if audit.hits_elsewhere else ""
    )
    out().prose(
        f"{audit.rejudged} judgments repeated; "
        f"{audit.hits_checked} cache hits match their source{elsewhere}",
        2,
    )
    if audit.masked:
        out().prose(
            f"not judged again: {audit.masked} output(s) stored with a credential masked", 2
        )
    if skipped := not_judged_again(state):
        names = ", ".join(f"{e.criterion} ({e.type}, revision {e.revision})" for e in skipped)
        out().prose(f"not judged again, as this release does not have their logic: {names}", 2)


def _audits(
    target: str | None, head: bytes | None, keys: list[bytes], config: Path | None
) -> Iterator["Audit"]:
    from oloproof.store import signing, verifying

    if target or head or keys:
        with named_evidence(target or "latest", config) as (evidence, journal):
            audit = verifying.verify(evidence, journal, head)
        if keys:
            signing.require_signer(audit.state, audit.signed_by, keys)
        yield audit
    else:
        with store_of(config, any_latest=True) as store:
            yield from verifying.verify_store(store)


def _trace_streams(config: Path | None) -> list[str]:
    from oloproof_projections.journal.traces import trace_streams

    with store_of(config) as store:
        return list(trace_streams(store.journal))


def _is_validation(target: str | None) -> bool:
    """By how it starts, since a bundle may have any name."""
    if not (target and Path(target).is_file()):
        return False
    with open(target, "rb") as file:
        return b'"oloproof-validation"' in file.read(100)


def _validations(target: str | None, config: Path | None) -> list[str]:
    """Check the file named; or else the project's, which are also held to its judges."""
    from oloproof.cli.supervisor import ensure_supervised
    from oloproof.config.plan import Plan
    from oloproof.config.project import read_project
    from oloproof.evaluators import CustomEvaluator
    from oloproof.evaluators.registry import PlugInEntry
    from oloproof.settings.loading import find_settings
    from oloproof.store import validations
    from oloproof.store.project import has_store

    try:
        if target:
            validations.read_validation(Path(target))
            return [target]
        if not find_settings(project_file(config)):
            return []
        project = read_project(project_file(config))
        if not project.value.validations:
            return []
        own = tuple(e for e in project.value.evaluators if not isinstance(e, PlugInEntry))
        root, partial = project.path.parent, len(own) < len(project.value.evaluators)
        if any(isinstance(evaluator, CustomEvaluator) for evaluator in own):
            ensure_supervised()
        with project.locating():
            plan = Plan(structs.replace(project.value, evaluators=own), root)
        with store_of(config, any_latest=True) if has_store(root) else nullcontext() as store:
            return list(validations.project_validations(plan, root, store, partial=partial))
    except validations.BadValidationFile as error:
        raise VerificationError("validations", None, str(error)) from None


def command(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN|FILE]",
            help="A run, a bundle or a validation file. By default, the store and the project's "
            "validation files.",
        ),
    ] = None,
    head: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="The head that the run printed when it was sealed."),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PUBLIC_KEY", help="Require this runner's signature, or of several, any."
        ),
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> int:
    """Audit the chain, content, judgments, metrics and gate. Exit 1 if one is bad."""
    from oloproof.store.project import has_store
    from oloproof.store.signing import public_key

    keys = list(map(public_key, key or ()))
    try:
        digest = None if head is None else bytes.fromhex(head.removeprefix("sha256:"))
        if digest is not None and len(digest) != 32:
            raise ValueError
    except ValueError:
        raise ConfigError("--head is the 64 hexadecimal digits that `run` printed.") from None
    runs, files, traces, problem = [], [], [], None
    try:
        if not (digest or keys) and (not target or _is_validation(target)):
            files = _validations(target, config)
        for name in () if as_json else files:
            out().prose(f"OK {name}: its figures follow from its counts")
        files_only = files and (target or not has_store(root_of(config)))
        for audit in () if files_only else _audits(target, digest, keys, config):
            runs.append(_summary(audit))
            if not as_json:
                _show(audit)
        if not (files_only or target or digest or keys):
            traces = _trace_streams(config)
    except (VerificationError, DamagedStore) as error:
        problem = str(error)
    if as_json:
        out().json({"ok": problem is None, "problem": problem, "runs": runs, "validations": files})
    else:
        beside = f" and {len(files)} validation file(s)" if files else ""
        beside += f" and {len(traces)} day(s) of traces" if traces else ""
        out().prose(f"FAILED {problem}" if problem else f"Verified {len(runs)} run(s){beside}.")
    return 1 if problem else 0
