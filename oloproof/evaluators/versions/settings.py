"""The settings that count towards an evaluator's version.

A setting counts when it differs from its default, so a new optional one changes no version.
Format 1 counted every setting. Those that it knew therefore always count, which keeps the digests
that validations and cached verdicts were stored under.
"""

from typing import Any

from msgspec import NODEFAULT, UNSET, Struct, structs, to_builtins

from oloproof.values.equality import same_value

_COMPARING = "field expected_field"
_PREDICTING = "field expected_field positive"
_RANKING = "k relevance_unit"
_WRITING = "model base_url rubric_text rubric_file temperature max_tokens"

FORMAT_1_FIELDS = {
    "exact_match": f"{_COMPARING} strip casefold",
    "contains": _COMPARING,
    "numeric_match": f"{_COMPARING} tolerance relative_tolerance",
    "regex": "field pattern pass_if",
    "json_schema": "field schema",
    **dict.fromkeys(("hit_rate", "recall", "precision", "mrr", "map", "ndcg"), _RANKING),
    "citation_validity": "require_citations",
    "agent_max_steps": "max_steps",
    "agent_tool_called": "tool_name min_calls",
    "agent_no_tool_loop": "max_repeats",
    "agent_tool_sequence": "ordered",
    "agent_forbidden_tools": "tools",
    "agent_tool_arguments": "exact",
    "agent_constraints_satisfied": "constraints",
    "agent_tool_permissions": "permissions",
    "agent_max_handoffs": "max_handoffs",
    "predictive_correct": _PREDICTING,
    "predictive_recall": _PREDICTING,
    "predictive_precision": _PREDICTING,
    "predictive_brier": _PREDICTING,
    "predictive_log_loss": f"{_PREDICTING} clip",
    "predictive_ranking": _PREDICTING,
    "predictive_absolute_error": f"{_COMPARING} target_range",
    "python": "callable reads cacheable version value_type score_range judge",
    **dict.fromkeys(("rubric_judge", "groundedness_judge", "citation_support_judge"), _WRITING),
    "probability_judge": "model base_url question form min_probability options pass_options "
    "levels pass_at_least calibration",
    "cascade": "first then escalate_between",
    "model_classifier": "model base_url label min_score max_score text premise",
}
"""By type. This table is frozen: a new field or type never goes in it."""


def counted_settings(evaluator: Struct, declared: dict[str, Any]) -> dict[str, Any]:
    """Those of its `declared` settings that count."""
    always = FORMAT_1_FIELDS.get(declared["type"], "").split()
    counted = dict(declared)
    for info in structs.fields(evaluator):
        name = info.encode_name
        default = info.default_factory() if callable(info.default_factory) else info.default
        if name in always or name not in declared or default is NODEFAULT or default is UNSET:
            continue
        if same_value(to_builtins(default), declared[name]):
            del counted[name]
    return counted
