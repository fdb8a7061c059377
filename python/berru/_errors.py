"""The exception behind every refusal of bad input."""


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause."""
