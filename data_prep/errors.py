"""The error for a mistake that the user can put right."""


class UserError(Exception):
    """Bad settings or input. The message names the cause and the fix; commands exit with 2."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` unless `condition` holds."""
    if not condition:
        raise UserError(message)


def require_positive(settings: object, section: str, *keys: str) -> None:
    """Refuse a setting that is set, and is not above zero."""
    for key in keys:
        value = getattr(settings, key)
        require(value is None or value > 0, f"{section}.{key} must be above 0, not {value}.")
