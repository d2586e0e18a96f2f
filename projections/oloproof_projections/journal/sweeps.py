"""What the journal knows of sweeps, and among how many variants a run's system was chosen."""

from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b, sha256

from msgspec import json

from oloproof_events.errors import ConfigError
from oloproof_events.history import MAX_VARIANTS
from oloproof_events.journal import RunOpened
from oloproof_events.pruning import MARK_BYTES, SweptCasesKept, split_marks
from oloproof_events.run import CaseListed, RunStarted
from oloproof_projections.journal.fold import Journal, RunEntry, runs_back
from oloproof_projections.run.state import RunState

_MOST_CASES_KEPT = 100_000


def files_digest(state: RunState) -> bytes:
    """Tells two variants apart that are declared alike, but whose code or prompts differ.

    A prompt system declares its whole template, so its files add nothing.
    """
    states = () if state.started.system.kind == "prompt" else sorted(state.file_states)
    return sha256(b"".join(states)).digest()


def variant_runs(journal: Journal, sweep: str) -> list[RunEntry]:
    """The newest run of each of the sweep's variants that is in this store."""
    return _newest(journal.sweeps.get(sweep, ()))


def _newest(variants: Iterable[RunEntry]) -> list[RunEntry]:
    entries = sorted(variants, key=lambda entry: entry.opened.at)
    newest = {entry.opened.variant.number: entry for entry in entries if entry.opened.variant}
    return [newest[number] for number in sorted(newest)]


def resolve_sweep(journal: Journal, name: str) -> str:
    """The sweep that the named run is a variant of. `latest[~N]` counts sweeps."""
    sweeps = journal.swept
    if (back := runs_back(name)) is not None:
        if back >= len(sweeps):
            raise ConfigError(
                f"The store holds {len(sweeps)} sweep(s). `oloproof sweep` makes one."
            )
        name = sorted(sweeps, key=lambda id: max(e.opened.at for e in sweeps[id]))[-1 - back]
    if name in journal.sweeps:
        return name
    run = journal.resolve(name)
    if not (variant := journal.runs[run].opened.variant):
        raise ConfigError(f"{run} is no variant of a sweep.")
    return variant.sweep


def variants_tried(journal: Journal, state: RunState) -> int:
    """The variants of the run's own sweep, and of each earlier sweep of its system on any of its
    cases. A variant that was swept again unchanged counts once."""
    started = state.started
    tried: set[tuple[bytes | None, bytes | None]] = set()
    most = started.variant.of if started.variant else 1
    if started.part or state.run not in journal.runs:
        return most
    for sweep, variants in journal.swept.items():
        entries = _newest(variants)
        first = entries[0].opened
        if started.variant and sweep == started.variant.sweep:
            # The others may still be open. They run the same code in the same process.
            tried.update(
                (e.opened.identity, e.closed.files if e.closed else files_digest(state))
                for e in entries
            )
        elif (
            min(entry.opened.at for entry in variants) <= started.at
            and any(_is_of_system(entry.opened, started) for entry in entries)
            and _share_cases(journal, state.run, first.run, sweep)
        ):
            tried.update((e.opened.identity, e.closed.files if e.closed else None) for e in entries)
            most = max(most, first.variant.of if first.variant else 1)
    return min(max(most, len(tried)), MAX_VARIANTS)


def _is_of_system(variant: RunOpened, started: RunStarted) -> bool:
    """The winner may since have been edited or renamed, and it is still the one that was chosen."""
    same_params = variant.params is not None and variant.params == started.system.params
    return same_params or variant.system == started.system.name


def _share_cases(journal: Journal, one: str, other: str, sweep: str) -> bool:
    if (one, other) not in journal.share_cases:
        if other in journal.pruned:
            marks = _kept_marks(journal).get(sweep)
            kept = set(split_marks(marks or b""))
            shared = not marks or not kept.isdisjoint(_keyed_marks(journal, one))
        else:
            ours, theirs = (map(hash, _case_marks(journal, run)) for run in (one, other))
            first = next(ours, None)
            shared = first == (their_first := next(theirs, 0))
            shared = shared or not {first, *ours}.isdisjoint({their_first, *theirs})
        journal.share_cases[one, other] = shared
    return journal.share_cases[one, other]


def _kept_marks(journal: Journal) -> dict[str, bytes | None]:
    kept: dict[str, bytes | None] = {}
    for event in journal.of_type(SweptCasesKept):
        kept[event.sweep] = kept.get(event.like) if event.like else event.marks
    return kept


def swept_cases_to_keep(journal: Journal, going: Collection[str]) -> Iterator[SweptCasesKept]:
    """What `variants_tried` will need of the sweeps among these runs, once they are pruned."""
    kept = _kept_marks(journal)
    known = {marks: sweep for sweep, marks in kept.items() if marks}
    for sweep, variants in journal.swept.items():
        first = _newest(variants)[0].opened
        if first.run not in going or sweep in kept:
            continue
        if first.cases > _MOST_CASES_KEPT:
            yield SweptCasesKept(sweep)
        elif (marks := b"".join(sorted(set(_keyed_marks(journal, first.run))))) in known:
            yield SweptCasesKept(sweep, like=known[marks])
        else:
            known[marks] = sweep
            yield SweptCasesKept(sweep, marks)


def _keyed_marks(journal: Journal, run: str) -> Iterator[bytes]:
    """By the store's own secret, which stays the same if the project key changes."""
    key = sha256(journal.store.secret.encode()).digest()
    for mark in _case_marks(journal, run):
        yield blake2b(mark, key=key, digest_size=MARK_BYTES).digest()


def _case_marks(journal: Journal, run: str) -> Iterator[bytes]:
    """Each case's fingerprint, and its input, which outlasts a new id or a corrected label."""
    evidence, listed, cases = journal.evidence(run), 0, journal.runs[run].opened.cases
    for page in evidence.pages(reused=False):
        for event in page.events:
            if isinstance(event, CaseListed):
                listed += 1
                yield event.fingerprint
                if isinstance(row := page.content.value(event.row), dict):
                    yield json.encode(row.get("input"), order="sorted")
        if listed >= cases:
            return
