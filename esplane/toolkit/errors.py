"""The failures that a command reports as one message and an exit status."""


class Failure(Exception):
    """The job could not be done."""

    exit_status = 1


class InputError(Failure):
    """A bad configuration, file or flag. The message names it and says what is wrong."""

    exit_status = 2
