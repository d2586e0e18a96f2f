"""The id and the fingerprint of a case whose row has no id."""

from hashlib import sha256
from typing import Any

from msgspec import UNSET, json, structs

from oloproof_events.case import Case
from oloproof_events.keys import ProjectKey

ID_DIGITS = 16
_sorted_json = json.Encoder(order="sorted").encode


def content_id(value: Any) -> str:
    """Depends on the JSON `value` alone, so it can be guessed, and must never reach an event."""
    return sha256(_sorted_json(value)).hexdigest()[:ID_DIGITS]


def generated_id(case: Case) -> str:
    """Made from all that a case is, which leaves out its recorded output."""
    return content_id(
        ("", case.input, case.expected, case.metadata, case.group_id, case.time_order)
    )


def without_output(case: Case) -> Case:
    if case.output is UNSET and case.recorded is None:
        return case
    return structs.replace(case, output=UNSET, recorded=None)


def keyed_id(plain: str, key: ProjectKey) -> str:
    """What events call a case that `content_id` named."""
    return key.digest(b"case id " + plain.encode()).hex()[:ID_DIGITS]


def identified(case: Case, key: ProjectKey) -> tuple[Case, bytes]:
    """The case as it is stored, with a generated id keyed, and its fingerprint.

    The fingerprint covers the plain id, as it did in format 1, so that old runs pair with new ones.
    With an empty key, which is for rows that go on to a worker, the id stays plain.
    """
    if case.output is not UNSET or case.recorded is not None:
        bare, fingerprint = identified(without_output(case), key)
        return structs.replace(bare, output=case.output, recorded=case.recorded), fingerprint
    if len(case.id) == ID_DIGITS and key.secret:
        plain = generated_id(case)
        keyed = keyed_id(plain, key)
        if case.id in (plain, keyed):
            fingerprint = key.digest(_sorted_json(structs.replace(case, id=plain)))
            return structs.replace(case, id=keyed), fingerprint
    return case, key.digest(_sorted_json(case))
