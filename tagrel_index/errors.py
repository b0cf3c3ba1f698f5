"""Errors that a user can act on. Each message says what was wrong, where, and what to do next."""


class TagrelError(Exception):
    """The base of every error that is shown to the user as one line, without a traceback."""


class InputError(TagrelError):
    """A file, row, image or tag is wrong. Trying again with the same input cannot help."""


class SetupError(TagrelError):
    """The machine lacks something: a program, an extra, a model, or a reachable server."""


class UnreadableError(InputError):
    """The image could not be read from its location. Nothing is known to be wrong with the image itself."""


class NotAllowedError(UnreadableError):
    """The location is one that workers do not read."""


class OutOfReachError(UnreadableError):
    """The disk or server that holds the image is not answering, and may be back soon."""
