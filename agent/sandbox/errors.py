"""The sandbox's one kind of failure."""


class SandboxError(Exception):
    """A part of the sandbox could not be installed or started. The message says why."""


class NoBuildError(SandboxError):
    """conda-forge does not have a program for this platform."""
