"""The environment of a Git process. Settings travel in it, because arguments are public."""

import os
from collections.abc import Iterable
from typing import Final, TypeAlias

Environment: TypeAlias = dict[str, str]

# What describes the machine and its network, and says nothing about who the agent is.
_OF_THE_MACHINE: Final = frozenset(
    {"PATH", "TMPDIR", "LD_LIBRARY_PATH", "GIT_EXEC_PATH"}
    | {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "GIT_PROXY_SSL_CAINFO"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH"}
)
# The other GIT_* variables name a repository or turn on tracing, as they do inside a Git hook.
_OF_THE_USER: Final = (
    "GIT_CONFIG_",
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_PROXY_",
    "GIT_HTTP_",
    "GIT_EXEC_PATH",
)
_ALWAYS: Final = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
}


def isolated_environment() -> Environment:
    """With none of the agent's own Git settings, credential helpers, netrc or SSH agent."""
    machine = {name: value for name, value in os.environ.items() if name.upper() in _OF_THE_MACHINE}
    nobody = {"HOME": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return machine | nobody | _ALWAYS


def own_environment() -> Environment:
    """With the Git settings and credentials of the user who runs the agent."""
    own = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_OF_THE_USER)
    }
    return own | _ALWAYS


def configured(environment: Environment, settings: Iterable[tuple[str, str]]) -> Environment:
    """Adds Git settings, which win over those in files."""
    result = dict(environment)
    for key, value in settings:
        index = int(result.get("GIT_CONFIG_COUNT") or 0)
        result[f"GIT_CONFIG_KEY_{index}"] = key
        result[f"GIT_CONFIG_VALUE_{index}"] = value
        result["GIT_CONFIG_COUNT"] = str(index + 1)
    return result
