"""What a run spent, in words. Unknown is never shown as zero."""

from oloproof.store.costs import Cost, Costs

COST_HEADER = ("Spent by", "Calls", "Tokens in", "Tokens out", "Cost")


def dollars(usd: float | None, *, floor: bool = False) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0001 and not floor:
        return "under $0.0001"
    return f"{'at least ' * floor}${usd:,.{4 if 0 < usd < 1 else 2}f}"


def _label(line: Cost) -> str:
    details = ["system", line.model] if line.role == "system" else [line.stage, line.model]
    return f"{line.name} ({': '.join(filter(None, details)) or line.role})"


def cost_rows(spent: Costs) -> list[list[str]]:
    rows = [
        [
            _label(line),
            *(
                "unknown" if count is None else f"{count:,}"
                for count in (line.calls, line.input_tokens, line.output_tokens)
            ),
            dollars(line.usd, floor=bool(line.unreported or line.unpriced)),
        ]
        for line in spent.lines
    ]
    if len(rows) > 1 and spent.usd is not None:
        rows.append(["Total", "", "", "", dollars(spent.usd, floor=spent.is_floor)])
    return rows


def cost_notes(spent: Costs) -> list[str]:
    """Why a figure is unknown or only a floor."""
    notes = [
        f"{_label(line)}: the usage of {line.unreported:,} "
        f"{'call' if line.role == 'system' and line.model else 'case'}(s) is unknown."
        for line in spent.lines
        if line.unreported
    ]
    unpriced = {
        line.model: None
        for line in spent.lines
        if line.model and (line.unpriced or (line.usd is None and line.input_tokens))
    }
    if unpriced:
        notes.append(f"To see a cost, give `pricing` an entry for {', '.join(unpriced)}.")
    return notes
