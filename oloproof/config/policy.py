"""A release policy from a file or from Python, checked before anything is decided by it."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from oloproof.config.location import POLICY_FILE
from oloproof.errors import ConfigError, nearest, within
from oloproof.settings.loading import convert_settings, find_settings, read_settings
from oloproof_events.policy import GLOBAL, NO_POLICY, ReleasePolicy, Rule
from oloproof_projections.run.definitions import check_form


class Policy:
    """A policy that is sound in itself, and knows where it was written."""

    def __init__(
        self,
        value: ReleasePolicy = NO_POLICY,
        name: str | None = None,
        locating: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.value, self.name, self.locating = value, name, locating
        if name:
            with locating():
                _check(value)

    @classmethod
    def read(cls, path: Path) -> "Policy":
        found = path if path.is_file() else find_settings(path)
        if found is None:
            raise ConfigError(f"There is no policy file {path}.")
        settings = read_settings(found, ReleasePolicy)
        return cls(settings.value, found.name, settings.locating)

    @classmethod
    def given(cls, value: object) -> "Policy":
        return cls(convert_settings(value, ReleasePolicy), "the policy")

    @classmethod
    def chosen(
        cls, named: Path | None, root: Path, *, compares: bool, needed: bool = False
    ) -> "Policy":
        """The file named, which must have a rule for the command, or else the project's own."""
        path = named or find_settings(root / POLICY_FILE)
        if path is None:
            _refuse_misnamed(root)
        if path is None and needed:
            raise ConfigError(f"There is no {POLICY_FILE} in {root}. Write one, or use --policy.")
        policy = cls.read(path) if path else cls()
        if named or needed:
            policy.require(compares=compares)
        return policy

    def require(self, *, compares: bool) -> None:
        """With a baseline any rule can be decided; without one, only a run rule."""
        if not (self.value.rules if compares else self.value.run_rules):
            raise ConfigError(
                f"{self.name or 'the policy'} has no run rule, so it can decide nothing here. "
                "Add a rule with `min`, `max` or `max_failures`."
            )

    def check_rules(self, check: Callable[[Rule], None], *, compares: bool) -> None:
        """Hold the rules of one kind to what was, or will be, measured."""
        with self.locating():
            for at, rule in enumerate(self.value.rules):
                if rule.compares == compares:
                    with within("rules", at):
                        check(rule)


def _refuse_misnamed(root: Path) -> None:
    """A policy under a slightly wrong name would otherwise be ignored, and nothing decided."""
    for file in sorted(root.iterdir()):
        stem, _, suffixes = file.name.casefold().partition(".")
        is_yaml = not suffixes or {"yaml", "yml", "txt"} >= set(suffixes.split("."))
        near = nearest(stem, ["release"]) or "release" in stem or stem in ("policy", "gate")
        if is_yaml and near and file.is_file() and re.search(rb"\brules\W*:", file.read_bytes()):
            raise ConfigError(
                f"There is no {POLICY_FILE} in {root}, but {file.name} looks like a policy. Rename "
                "it, or name it with --policy."
            )


def _check(policy: ReleasePolicy) -> None:
    if not policy.rules:
        raise ConfigError("a policy needs at least one rule.", "rules")
    for state in policy.warn_on:
        if state in policy.block_on:
            raise ConfigError(
                f"{state} is in both warn_on and block_on, which holds it by default. List the "
                "states that block under `block_on`.",
                "warn_on",
            )
    comparisons = [rule.id for rule in policy.comparison_rules]
    members: set[str] = set()
    for at, family in enumerate(policy.families):
        for place, name in enumerate(family.rules):
            if name not in comparisons:
                problem = (
                    f"'{name}' is no comparison rule of this policy.{nearest(name, comparisons)}"
                )
                raise ConfigError(problem, "families", at, "rules", place)
            if name in members:
                problem = f"rule '{name}' is in a family already. Keep it in one."
                raise ConfigError(problem, "families", at, "rules", place)
            members.add(name)
    ids = set()
    for at, rule in enumerate(policy.rules):
        with within("rules", at):
            check_form(rule)
            if rule.id in ids:
                raise ConfigError(f"two rules have the id '{rule.id}'. Rename one.", "id")
            if rule.scope != GLOBAL and rule.id not in members:
                raise ConfigError(
                    f"rule '{rule.id}' reads a slice, so it must be listed in one of `families`: "
                    "among many slices, one will look worse by chance.",
                    "scope",
                )
        ids.add(rule.id)
