"""`oloproof resume`."""

from typing import TYPE_CHECKING, Any

from msgspec import structs

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.running import (
    Cluster,
    NoBaseline,
    Processes,
    Push,
    SharedCases,
    carry_out,
    carry_out_sweep,
)
from oloproof.cli.shell import AsJson, Config, RunName, err, store_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.store.project import ProjectStore
    from oloproof_events.journal import RunOpened


def command(
    run: RunName = "latest",
    config: Config = None,
    processes: Processes = None,
    cluster: Cluster = None,
    push: Push = False,
    shared_cases: SharedCases = False,
    no_baseline: NoBaseline = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Finish a stopped run or sweep, under its own policy, calling only what is still owed."""
    from oloproof.cli.comparing import Against
    from oloproof.config.overrides import Overrides
    from oloproof.config.policy import Policy
    from oloproof.config.project import read_project
    from oloproof.engine.resume import resumable
    from oloproof.engine.setup.request import RunRequest

    output, project = Output(as_json, summary, junit), read_project(project_file(config))
    with store_of(config, any_latest=True) as store:
        opened = _stopped(store, run)
        options: dict[str, Any] = {}
        if opened.variant:
            from oloproof.api import sweeping

            if push or summary or junit:
                raise ConfigError(
                    "A sweep releases nothing, so it takes no --push, --summary or --junit."
                )
            stopped = sweeping.stopped_variants(store, opened.run)
            options["sweep"] = sweeping.resumed_sweep(sweeping.project_variants(project), stopped)
            parent = stopped[0]
        else:
            options["resumes"] = parent = resumable(store, opened.run)
        started, written = parent.started, Policy.chosen(None, project.path.parent, compares=False)
        if written.value.run_rules != started.policy.rules:
            err().prose(
                "oloproof: The run keeps its own rules, which are not those now in release.yaml. "
                "`oloproof gate` decides by the file."
            )
        overrides = Overrides.of_run(parent)
        if opened.variant:
            overrides = overrides.without(options["sweep"].variants[0])
        request = RunRequest.of(
            project,
            Policy(started.policy),
            overrides=overrides,
            name=started.name,
            uses_cache=started.uses_cache,
            processes=processes,
            cluster=cluster,
            **options,
        )
        if opened.variant:
            return carry_out_sweep(request, store, as_json)
        # A run records only its run rules, so the comparison rules are those of the file.
        rules = (*started.policy.rules, *written.value.comparison_rules)
        whole = Policy(
            structs.replace(started.policy, rules=rules, families=written.value.families)
        )
        against = (
            None if push or no_baseline else Against.of(store, request.project, whole, shared_cases)
        )
        return carry_out(request, store, project, output, push=push, against=against)


def _stopped(store: "ProjectStore", name: str) -> "RunOpened":
    """`latest` passes over the parts that were run to find out what had gone wrong."""
    from oloproof_projections.journal.fold import runs_back

    journal = store.journal
    opened = journal.runs[journal.resolve(name)].opened
    if opened.part and runs_back(name) == 0:
        earlier = (entry.opened for entry in reversed(journal.runs.values()))
        return next(
            (o for o in earlier if o.project == opened.project and not (o.part or o.rejudges)),
            opened,
        )
    return opened
