"""Writes into a row what it rests on outside the dataset, so that its fingerprint covers that."""

from pathlib import Path
from typing import Any

from msgspec import structs

from oloproof.config.project import SuiteSettings
from oloproof.datasets.conversations import checked_conversation
from oloproof.datasets.ids import generated_id
from oloproof.datasets.media import MediaLibrary
from oloproof.errors import ConfigError
from oloproof_events.case import GOAL, SIMULATOR, TURNS, Case, is_conversation_input
from oloproof_events.media import files_in

RESERVED = b'"$'
"""A row whose JSON lacks this has nothing to complete, and looking for it costs next to nothing."""


class RowCompleter:
    def __init__(self, settings: SuiteSettings, root: Path, *, for_job: bool = False) -> None:
        self.media = MediaLibrary([root / folder for folder in settings.media_folders])
        self._root, self._for_job, self._user = root, for_job, settings.simulated_user

    def completed(self, row: Case, folder: Path | None) -> Case:
        """Rows from Python have no `folder`, and name files from the project's."""
        whole = row
        if is_conversation_input(row.input):
            self._refuse_in_job("conversations")
            whole = structs.replace(row, input=self._with_user(checked_conversation(row.input)))
        if files_in([row.input, row.expected, list(row.metadata.values())]):
            self._refuse_in_job("files (`$file`)")
            whole = self.media.added(whole, folder or self._root)
        if whole is not row and row.id == generated_id(row):
            return structs.replace(whole, id=generated_id(whole))
        return whole

    def _with_user(self, conversation: dict[str, Any]) -> dict[str, Any]:
        if GOAL not in conversation:
            return conversation
        if not self._user:
            raise ConfigError(
                "the row has a `goal` and no `input`, so a model must play its user. Add "
                "simulated_user: {provider: PROVIDER, model: MODEL, max_turns: N}"
            )
        if len(conversation.get(TURNS, ())) > self._user.max_turns:
            raise ConfigError("the row has more `turns` than `max_turns`. Raise that.")
        return conversation | {SIMULATOR: self._user.declaration()}

    def _refuse_in_job(self, what: str) -> None:
        if self._for_job:
            raise ConfigError(f"a job cannot have {what}. Use `oloproof run`, and push that run.")
