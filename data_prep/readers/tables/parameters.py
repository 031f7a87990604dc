"""Tables with a row for each parameter, and rows that `data.select` picks."""

from dataclasses import replace

from data_prep.io.errors import listing, require
from data_prep.readers import names
from data_prep.readers.tables.columns import is_among, name_and_unit
from data_prep.readers.tables.sheets import Sheet
from data_prep.settings import DataSettings


def selected_rows(
    sheet: Sheet, settings: DataSettings
) -> tuple[Sheet, tuple[tuple[str, str], ...]]:
    """Return the rows that `data.select` picks, and the keys that applied."""
    applied = []
    for key, wanted in settings.select.items():
        if column := names.find([key], sheet.columns):
            kept = is_among(sheet.rows[column], [wanted])
            applied += [(key, str(wanted))] if kept.any() else []
            sheet = replace(sheet, rows=sheet.rows[kept].drop(columns=column))
    return sheet, tuple(applied)


def by_parameter(sheet: Sheet, settings: DataSettings) -> list[tuple[Sheet, str | None]]:
    """Split a sheet by parameter and unit. Return each part with the column of its values."""
    given = settings.parameter_columns
    usual = [[name] for name in given] if given else [names.PARAMETER, names.VALUE]
    parameter, value = (names.find(own, sheet.columns) for own in usual)
    unit = names.find(names.UNIT, sheet.columns)
    require(
        not given or (parameter and value),
        f"data.parameter_columns: {sheet.path} has only the columns {listing(sheet.columns, 30)}.",
    )
    if value is None or not (parameter or unit):
        return [(sheet, None)]
    if parameter and any(names.find([x], [value]) for x in settings.variables or []):
        found = sheet.rows[parameter].unique()
        require(
            len(found) == 1,
            f"In {sheet.path}, {value} holds several parameters. Name them in data.variables, from "
            f"{listing(found)}.",
        )
        parameter = None
    keys = [name for name in (parameter, unit) if name]
    if not keys:
        return [(sheet, None)]
    parts: list[tuple[Sheet, str | None]] = []
    for labels, rows in sheet.rows.groupby(
        [sheet.rows[key].astype(str) for key in keys], sort=False
    ):
        name = labels[0] if parameter else value
        require(name, f"{sheet.where(keys[0], rows.index[0])}, but each row needs a parameter.")
        units = {**sheet.units, name: labels[-1] if unit else name_and_unit(value, sheet)[1]}
        own = rows.drop(columns=keys).rename(columns={value: name})
        parts.append((replace(sheet, rows=own, units=units), name if parameter else None))
    return parts
