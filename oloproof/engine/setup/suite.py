"""A dataset, read to its end and checked before any case runs."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import json

from oloproof.config.plan import Plan
from oloproof.datasets.conversations import most_turns
from oloproof.datasets.ids import identified, without_output
from oloproof.datasets.media import MediaLibrary
from oloproof.datasets.reading import Dataset
from oloproof.datasets.spool import Spool, decode_case
from oloproof.engine.completing import RESERVED, RowCompleter
from oloproof.engine.setup.slicing import SliceNumbers
from oloproof.errors import ConfigError
from oloproof.evaluators.base import CallingEvaluator, Evaluator
from oloproof.models.attachments import check_files
from oloproof.store.writer import Batch
from oloproof.systems.conversation import rehearsal
from oloproof_events.case import GOAL, Case, is_conversation_input, is_unrecorded
from oloproof_events.chain import BLOCK_BYTES
from oloproof_events.content import Piece, keep
from oloproof_events.keys import DIGEST_BYTES, ProjectKey
from oloproof_events.media import Reference, files_in, replace_files
from oloproof_events.run import CaseListed, RunEvent
from oloproof_events.vocabulary import Category, Exclusion

_encode = json.Encoder().encode

Exclusions = tuple[tuple[int, Exclusion], ...]
Values = tuple[tuple[int, str], ...]


class Suite:
    def __init__(
        self,
        dataset: Dataset,
        plan: Plan,
        key: ProjectKey,
        folder: Path,
        warn: Callable[[str], None],
        checks: Sequence[Callable[[Case], None]] = (),
        completer: RowCompleter | None = None,
    ) -> None:
        """Rows that come from a stored run are complete already, and need no `completer`."""
        self.rows = Spool(folder)
        self.ids: list[str] = []
        self._fingerprints, self._inputs = bytearray(), bytearray()
        self.excluded: dict[int, Exclusions] = {}
        self.time_ordered = False
        self.copies = 0
        """Cases whose input is that of an earlier case, in another group if there are groups."""
        self.files: dict[int, list[Reference]] = {}
        """By case, the files that its row names."""
        self.conversations: dict[int, int] = {}
        """By case, the most turns that it can take."""
        self.has_goals = False
        self.media = completer.media if completer else MediaLibrary()
        self._completer = completer
        self._groups: list[int] = []
        self._values: dict[int, Values] = {}
        self._plan, self._checks = plan, checks
        self._has_outputs = dataset.with_outputs
        self._read(dataset, key, warn)

    def __len__(self) -> int:
        return len(self.ids)

    def fingerprint(self, case: int) -> bytes:
        return bytes(self._fingerprints[case * DIGEST_BYTES : (case + 1) * DIGEST_BYTES])

    def fingerprints(self) -> Iterator[bytes]:
        return (bytes(self.fingerprint(case)) for case in range(len(self)))

    def input_digest(self, case: int) -> bytearray:
        """The nth case with one input has a digest of its own: each is an observation."""
        return self._inputs[case * DIGEST_BYTES : (case + 1) * DIGEST_BYTES]

    @property
    def grouped(self) -> bool:
        return bool(self._groups)

    def keep(self, cases: Sequence[int], folder: Path) -> None:
        """Drop every other case. Each keeps its cache key, which may depend on earlier rows."""
        rows = Spool(folder)
        for case in cases:
            rows.add(self.rows.data(case))
        self.rows.close()
        self._fingerprints = bytearray().join(map(self.fingerprint, cases))
        self._inputs = bytearray().join(map(self.input_digest, cases))
        self.rows, self.ids, self.copies = rows, [self.ids[case] for case in cases], 0
        self._groups = [self._groups[case] for case in cases if self._groups]
        places = list(enumerate(cases))
        self.excluded = {new: self.excluded[old] for new, old in places if old in self.excluded}
        self.conversations = {
            new: self.conversations[old] for new, old in places if old in self.conversations
        }
        self.files = {new: self.files[old] for new, old in places if old in self.files}
        self._values = {new: self._values[old] for new, old in places if self._values}

    def ask_only(self, criteria: Mapping[str, Collection[str]]) -> None:
        """Exclude each case from the evaluators that make calls, but for its own `criteria`."""
        for at, evaluator in enumerate(self._plan.evaluators):
            for case, case_id in enumerate(
                self.ids if isinstance(evaluator, CallingEvaluator) else ()
            ):
                if evaluator.criterion not in criteria[case_id]:
                    excluded = {at: Exclusion.not_in_question} | dict(self.excluded.get(case, ()))
                    self.excluded[case] = tuple(excluded.items())

    def _read(self, dataset: Dataset, key: ProjectKey, warn: Callable[[str], None]) -> None:
        choosy: list[tuple[int, Callable[[Case], Exclusion | None]]] = [
            (at, evaluator.exclusion)
            for at, evaluator in enumerate(self._plan.evaluators)
            if type(evaluator).exclusion is not Evaluator.exclusion
        ]
        choosy += [(index, lambda _: Exclusion.no_baseline) for index in sorted(self._plan.idle)]
        slicers = [(at, d.of_row) for at, d in enumerate(self._plan.dimensions) if d.of_row]
        check_row = self._plan.check_row
        groups: dict[str, int] = {}
        shared: dict[Values, Values] = {}
        first_with: dict[bytes, int] = {}
        repeats: Counter[int] = Counter()
        duplicates, example = 0, ""
        for case, (line, row) in enumerate(dataset):
            data, as_read = _encode(row), row
            try:
                if data.find(RESERVED) >= 0:  # twice as quick as `in`
                    row = self._completed(case, row, dataset.folder(line))
                check_row(row)
                for check_case in self._checks:
                    if self._has_outputs or not is_unrecorded(row.input):
                        check_case(rehearsal(row) if case in self.conversations else row)
                for at, exclusion in choosy:
                    if reason := exclusion(row):
                        self.excluded[case] = *self.excluded.get(case, ()), (at, reason)
                if slicers:
                    values = tuple((at, v) for at, of in slicers if (v := of(row)) is not None)
                    self._values[case] = shared.setdefault(values, values)
            except ConfigError as error:
                raise ConfigError(f"{dataset.where(line)}: {error}") from None
            row, fingerprint = identified(row, key)
            self.ids.append(row.id)
            self.rows.add(data if row is as_read else _encode(row))
            self._fingerprints += fingerprint
            digest = key.digest(_encode(row.input))
            first = alike = first_with.setdefault(digest, case)
            if case in self.files:  # a file under another name is a copy too
                unnamed = replace_files(row.input, lambda file: [file.get("sha256")])
                alike = first_with.setdefault(key.digest(_encode(unnamed)), case)
            if alike != case:
                duplicates += 1
                self.copies += (
                    row.group_id is None or groups.get(row.group_id) != self._groups[alike]
                )
                example = example or f"{row.id} and {self.ids[alike]}"
            if first != case:
                repeats[first] += 1
                digest = key.digest(b"%b%d" % (digest, repeats[first]))
            self._inputs += digest
            if row.group_id is not None:
                self._groups.append(groups.setdefault(row.group_id, len(groups)))
        self.time_ordered = row.time_order is not None
        if duplicates:
            warn(
                f"{duplicates} case(s) duplicate an earlier input (such as {example}). Each "
                "gets its own call, but they tell you less than distinct cases would."
            )

    def _completed(self, case: int, row: Case, folder: Path | None) -> Case:
        row = self._completer.completed(row, folder) if self._completer else row
        if files := files_in([row.input, row.expected, list(row.metadata.values())]):
            self.files[case] = files
            for evaluator in self._plan.evaluators:
                evaluator.check_files(row)
        if is_conversation_input(row.input):
            self.conversations[case] = most_turns(row.input)
            self.has_goals |= GOAL in row.input
            for evaluator in self._plan.evaluators:
                evaluator.check_conversations()
            if GOAL in row.input and files and (user := self._plan.settings.simulated_user):
                check_files(files_in(row.input), user, "the simulated user")
        return row

    def _rows_without_outputs(self, cases: range) -> list[bytes]:
        """An output is another category of content, so it must not be stored with the inputs."""
        rows = self.rows.consecutive(cases)
        if not self._has_outputs:
            return rows
        return [_encode(without_output(decode_case(row))) for row in rows]

    def listing(self, numbers: SliceNumbers) -> Iterator[Batch]:
        """The events that put the suite in the log."""
        sizes = Counter(value for values in self._values.values() for value in values)
        for (dimension, value), size in sizes.items():
            yield numbers.listed(
                dimension, value, shared=size >= self._plan.settings.min_slice_support
            )
        excluded, groups = self.excluded, self._groups
        number, category = numbers.known.__getitem__, Category.raw_inputs
        for cases in self.rows.runs(BLOCK_BYTES // 4):
            pieces: list[Piece] = []
            events: list[RunEvent] = [
                CaseListed(
                    self.ids[case],
                    self.fingerprint(case),
                    keep(category, row, pieces),
                    groups[case] if groups else None,
                    tuple(map(number, self._values[case])) if self._values else (),
                    excluded.get(case, ()),
                )
                for case, row in zip(cases, self._rows_without_outputs(cases), strict=True)
            ]
            yield events, pieces
