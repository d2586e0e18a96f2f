"""`oloproof baseline`."""

from oloproof.cli.shell import AsJson, Config, RunName, group, out, store_of


def set_(run: RunName = "latest", config: Config = None, as_json: AsJson = False) -> None:
    """Compare the project's later runs with this one."""
    from oloproof.api.baselines import name_baseline

    with store_of(config) as store:
        state = name_baseline(store, run)
    if as_json:
        return out().json({"run_id": state.run, "project": state.started.project})
    return out().prose(
        f"The baseline of {state.started.project} is now {state.run}. `oloproof run` decides the "
        "policy's comparison rules against it, and `oloproof compare` needs no arguments."
    )


def show(config: Config = None, as_json: AsJson = False) -> None:
    """Show the project's baseline."""
    from oloproof.api.listing import listed_run
    from oloproof.cli.run_table import as_shown, show_runs

    with store_of(config) as store:
        row = listed_run(store, store.journal.runs[store.journal.resolve("baseline")])
    return out().json(as_shown(row)) if as_json else show_runs([row])


def clear(config: Config = None) -> None:
    """Have no baseline, so that `run` decides only the run rules."""
    from oloproof.api.baselines import clear_baseline

    with store_of(config) as store:
        out().line("The baseline is cleared." if clear_baseline(store) else "There is no baseline.")


command = group("Name the run that later runs are compared with.", set_, show, clear)
