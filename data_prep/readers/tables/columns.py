"""What the columns of a table mean: time, coordinates and fields."""

from dataclasses import replace

import numpy as np
import pandas as pd

from data_prep.readers import names
from data_prep.readers.piece import Field
from data_prep.readers.tables import dates
from data_prep.readers.tables.numbers import NotNumbersError, read_numbers
from data_prep.readers.tables.sheets import Sheet
from data_prep.settings import DataSettings

_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_NOT_FORECAST = (*names.STATION, *names.TIME[:-1], "altitude", "elevation", "alt", "index", "z")


def named_column(sheet: Sheet, given: str | None, usual: tuple[str, ...]) -> str | None:
    return names.find([given] if given else usual, sheet.columns)


def time_columns(sheet: Sheet, settings: DataSettings) -> list[str]:
    """Return the columns that spell the time together: one, a date and a clock, or its parts."""
    main = named_column(sheet, settings.time, names.TIME[:-1])
    parts = [names.find([part], sheet.columns) for part in _DATE_PARTS]
    if main is None and settings.time is None:
        if parts[0] and parts[1]:
            return [part for part in parts[: [*parts, None].index(None)] if part]
        main = parts[0] or parts[2] or parts[3] or named_column(sheet, None, ("t",))
    if main is None:
        return []
    clock = names.find(("time", "hour"), [name for name in sheet.columns if name != main])
    if clock and names.find(("date", "datum"), [main]):
        has_clock = sheet.rows[main].astype(str).str.contains(":").any()
        return [main] if has_clock else [main, clock]
    return [main]


def read_times(sheet: Sheet, settings: DataSettings) -> tuple[np.ndarray, str | None]:
    first, *others = time_columns(sheet, settings)
    if not others:
        return dates.times(sheet, first, settings)
    text = [sheet.rows[column].astype(str) for column in (first, *others)]
    if names.find(["year"], [first]):
        text += [
            pd.Series(fill, sheet.rows.index) for fill in ("1", "0", "0", "0")[len(text) - 2 :]
        ]
        year, month, day, hour, minute, second = (part.str.zfill(2) for part in text)
        joined = year + "-" + month + "-" + day + " " + hour + ":" + minute + ":" + second
    else:
        joined = text[0] + " " + text[1].mask(text[1].str.isdigit(), text[1].str.zfill(2) + ":00")
    return dates.times(replace(sheet, rows=joined.to_frame(first)), first, settings)


def coordinate_columns(sheet: Sheet, settings: DataSettings) -> list[str]:
    if settings.coordinates is not None:
        found = [names.find([name], sheet.columns) for name in settings.coordinates]
        return [name for name in found if name] if all(found) else []
    free = [name for name in sheet.columns if not names.find(settings.variables or [], [name])]
    lon, lat = names.find(names.LONGITUDE, free), names.find(names.LATITUDE, free)
    if lon and lat:
        return [lon, lat]
    found = [names.find(usual, free) for usual in (names.X, names.Y, names.Z)]
    return [name for name in found if name] if found[0] else []


def spelling(column: str, sheet: Sheet, settings: DataSettings) -> str:
    """Return a column's name as the settings spell it, else in lower case."""
    if sum(name.casefold() == column.casefold() for name in sheet.columns) > 1:
        return column
    given = [*(settings.variables or []), *settings.inputs]
    same = [name for name in given if name.casefold() == column.casefold()]
    similar = [name for name in given if names.find([name], sheet.columns) == column]
    return next(iter(same or similar), column.lower())


def read_fields(
    sheet: Sheet, columns: list[str], settings: DataSettings
) -> tuple[dict[str, Field], dict[str, np.ndarray]]:
    fields, values = {}, {}
    for column in columns:
        name = spelling(column, sheet, settings)
        fields[name] = Field(precise=True, default=not names.find(_NOT_FORECAST, [column]))
        named = name in (*(settings.variables or [name]), *settings.inputs)
        if not named and name not in str(settings.fixed):
            continue
        try:
            values[name] = read_numbers(sheet, column, settings)
        except NotNumbersError as error:
            default = fields[name].default and error.partly
            fields[name] = replace(fields[name], default=default, problem=str(error))
    return fields, values
