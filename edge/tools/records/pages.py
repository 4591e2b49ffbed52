"""Writes the shift's page, a part's page and the table of results."""

import re
from datetime import datetime, timedelta
from pathlib import Path

from edge.base.errors import FlawboxError
from edge.base.files import replacing, write_atomically
from edge.outputs.screen.spreadsheet import results_csv
from edge.store.selection import Selection
from edge.tools.records.keepers import Records
from edge.tools.records.part import part_entries
from edge.tools.records.shift import ShiftSummary
from edge.tools.templates import render


def selection_from(since: str | None, until: str | None, product: str | None) -> Selection:
    """From the command line, in local time. A last day without a time counts whole."""
    first, last = _moment("--from", since), _moment("--to", until)
    if last and until and ":" not in until:
        last += timedelta(days=1)
    selection = Selection(first and first.astimezone(), last and last.astimezone(), product)
    if selection.since and selection.until and selection.since >= selection.until:
        raise FlawboxError(f"--from {since} is not before --to {until}")
    return selection


def write_records(
    records: Records, selection: Selection, part: str | None, table: Path | None, out: Path
) -> None:
    """The part's record and the table, as far as they are asked for; otherwise the shift."""
    within = " within these limits" if any(selection) else ""
    if part:
        entries, count = part_entries(records, part.strip(), selection)
        if not entries:
            raise FlawboxError(f"{records.origin}: has no part {part!r}{within}")
        name = re.sub(r"[^\w.-]+", "_", f"part-{part}")[:80]
        _write(out, name, "part.html", key=part, entries=entries, count=count)
    if table:
        results = (entry.result for entry in entries) if part else records.select(selection)
        with replacing(table) as draft, draft.open("wb") as file:
            file.writelines(results_csv(results, records.corrections))
        print(table)
    if not (part or table):
        shift, boxes = ShiftSummary(records.select(selection)), list(records.boxes)
        if not shift.period:
            raise FlawboxError(f"{records.origin}: has no build or board to report{within}")
        _write(out, "shift", "shift.html", shift=shift, selection=selection, boxes=boxes)


def _moment(option: str, text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text.strip().replace("Z", "+00:00")) if text else None
    except ValueError as error:
        raise FlawboxError(f"{option} {text}: write 2027-01-04 or '2027-01-04 06:00'") from error


def _write(out: Path, name: str, template: str, **values: object) -> None:
    filters = {
        "local": lambda moment: f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}",
        # Rounded down, so that 100 % means that every board passed.
        "percent": lambda share: f"{int(share * 1000 + 1e-9) / 10:.1f} %",
    }
    path = out if out.suffix.lower() in (".html", ".htm") else out / f"{name}.html"
    page = render(f"records/{template}", filters, values)
    write_atomically(path, page.encode(errors="replace"))
    print(path)
