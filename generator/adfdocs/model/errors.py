"""Errors that are reported to the user as a message, never as a traceback."""


class AdfdocsError(Exception):
    """The operation cannot complete. The message states the cause, the file or setting, and the fix."""


class ParseError(AdfdocsError):
    """Text is not valid in its language."""

    def __init__(self, reason: str, text: str, offset: int) -> None:
        self.reason = reason
        self.text = text
        self.offset = offset
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)
        super().__init__(f"line {self.line}, column {self.column}: {reason}")


class EvaluationError(AdfdocsError):
    """A call in a user's expression has no known result: its arguments are invalid, or depend on a placeholder.

    Evaluators catch it and substitute a placeholder.
    """
