"""What the columns of a table mean: coordinates, fields, units and flags."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from data_prep.readers import names
from data_prep.readers.piece import Field
from data_prep.readers.tables.numbers import NotNumbersError, read_numbers
from data_prep.readers.tables.sheets import Sheet
from data_prep.records.units import is_physical
from data_prep.settings import DataSettings

_OF_A_STATION = (*names.STATION, "altitude", "elevation", "alt", "z")
_BRACKETS = re.compile(r"(.+?)\s*(?:\[([^][]*)\]|\(([^()]*)\))")
_SERIES_NUMBER = re.compile(r"^\d+_(?=\d{5}(_\d{5})?(_cd)?$)")
"""USGS puts a number of each site's own before the code of a parameter."""


def named_column(sheet: Sheet, given: str | None, usual: tuple[str, ...]) -> str | None:
    return names.find([given] if given else usual, sheet.columns)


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


def name_and_unit(column: str, sheet: Sheet) -> tuple[str, str]:
    """Split a header such as `temp (°C)`. A row of units has the last word."""
    name, unit = _SERIES_NUMBER.sub("", column), ""
    if match := _BRACKETS.fullmatch(column.replace("\uff08", "(").replace("\uff09", ")")):
        inside = (match[2] or match[3] or "").strip()
        # Round brackets may also tell a height, or one of two like columns: (2m), (min), (max).
        twins = sum(names.key(other) == names.key(column) for other in sheet.columns) > 1
        is_unit = is_physical(inside) and not re.match(r"\d+ ?[a-z]", inside)
        if not twins and (
            match[2] is not None or is_unit or " since " in inside or inside == "psu"
        ):
            name, unit = match[1], inside
    stated = sheet.units.get(column, "")
    return name, stated if stated.strip("-") else unit


def spelling(column: str, sheet: Sheet, settings: DataSettings) -> str:
    """Return a column's name as the settings spell it, else in lower case and without its unit."""
    if sum(name.casefold() == column.casefold() for name in sheet.columns) > 1:
        return column
    given = [*(settings.variables or []), *settings.inputs, *settings.keep, *settings.units]
    plain = name_and_unit(column, sheet)[0]
    same = [name for name in given if name.casefold() == column.casefold()]
    similar = [
        name
        for name in given
        if names.find([name], sheet.columns) == column
        or (_SERIES_NUMBER.match(name) and _SERIES_NUMBER.sub("", name) == plain)
    ]
    return next(iter(same or similar), plain.lower())


def read_fields(
    sheet: Sheet, columns: list[str], settings: DataSettings
) -> tuple[dict[str, Field], dict[str, np.ndarray]]:
    fields, values = {}, {}
    for column in columns:
        name = spelling(column, sheet, settings)
        plain, unit = name_and_unit(column, sheet)
        left_out = (
            "about the station" if names.find(_OF_A_STATION, [column]) else names.bookkeeping(plain)
        )
        fields[name] = Field(unit, precise=True, default=not left_out, left_out=left_out)
        named = name in (*(settings.variables or [name]), *settings.inputs)
        if not named and name not in str(settings.fixed):
            continue
        try:
            values[name] = read_numbers(sheet, column, settings)
        except NotNumbersError as error:
            default = fields[name].default and error.partly
            fields[name] = replace(
                fields[name], default=default, left_out=left_out or "text", problem=str(error)
            )
    for flag, column in flag_columns(sheet, settings).items():
        kept = is_among(sheet.rows[column], settings.keep[flag])
        for name in names.flagged_by(flag, [name for name in fields if name not in settings.keep]):
            if name in values:
                values[name] = np.where(kept, values[name], np.nan)
    return fields, values


def flag_columns(sheet: Sheet, settings: DataSettings) -> dict[str, str]:
    """Return the column of each key of `data.keep` that the sheet has."""
    spelled = {
        spelling(column, sheet, settings): column for column in sheet.columns if settings.keep
    }
    return {flag: spelled[flag] for flag in settings.keep if flag in spelled}


def is_among(cells: pd.Series, wanted: Sequence[Any]) -> np.ndarray:
    """Return which cells hold one of the values, in any letter case or spelling of a number."""
    codes, texts = pd.factorize(cells.astype("string").fillna(""))
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    found = texts.str.casefold().isin([str(x).casefold() for x in wanted]) | numbers.isin(
        [x for x in wanted if not isinstance(x, str)]
    )
    return np.asarray(found)[codes]
