"""Where a forge shows a commit or a line. An address is empty if the repository is at none."""

from typing import Final
from urllib.parse import quote

from agent.core.cluster.store import View
from agent.core.text.addresses import parse_address
from agent.model.forges import ForgeKind
from agent.model.objects import Json, spec_of
from agent.report.overview import key_in

_FILE_PATHS: Final = {ForgeKind.GITLAB: "-/blob", ForgeKind.GITEA: "src/commit"}
_KNOWN_HOSTS: Final = {"gitlab.com": ForgeKind.GITLAB, "codeberg.org": ForgeKind.GITEA}


class Forge:
    def __init__(self, repository: str = "", kind: str = "") -> None:
        self.url, self._files = "", "blob"  # GitHub's.
        address = parse_address(repository)
        if address and address.scheme in ("https", "http", "ssh"):
            self.url = f"{address.site.origin}/{quote(address.repository, safe='/%~')}"
            known = ForgeKind(kind) if kind else _KNOWN_HOSTS.get(address.site.host)
            self._files = _FILE_PATHS.get(known or ForgeKind.GITHUB, self._files)

    @classmethod
    def of(cls, source: Json | None, view: View) -> "Forge":
        """`source` is an entry of an overview."""
        if source is None:
            return cls()
        stated = spec_of(view.get(key_in(source)) or {}).get("commitStatus") or {}
        return cls(source["repository"], stated.get("forge", ""))

    def commit(self, sha: str) -> str:
        return self.url and sha and f"{self.url}/commit/{quote(sha, safe='')}"

    def line(self, sha: str, file: str, line: int) -> str:
        if not (self.url and sha and file):
            return ""
        return f"{self.url}/{self._files}/{quote(sha, safe='')}/{quote(file)}#L{max(line, 1)}"
