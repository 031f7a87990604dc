"""The error for a mistake that the user can put right."""


class UserError(Exception):
    """Bad settings or input. The message names the cause and the fix; commands exit with 2."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` unless `condition` holds."""
    if not condition:
        raise UserError(message)
