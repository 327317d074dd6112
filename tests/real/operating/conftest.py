from dataclasses import dataclass

import pytest

from tests.support.gitea import Gitea, running_gitea
from tests.support.repository import Repository


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        yield gitea


@dataclass
class Hosted:
    """The test's repository, with a copy at Gitea."""

    gitea: Gitea
    repo: Repository
    name: str

    @property
    def url(self):
        return self.gitea.https_url(self.name)

    @property
    def credentials(self):
        return {key: value.decode() for key, value in self.gitea.https_credentials().items()}

    def push(self, *changes, **options):
        commit = self.repo.commit(*changes, **options)
        self.gitea.push(self.repo.path, self.name)
        return commit

    def statuses(self, commit):
        return [(s["status"], s["description"]) for s in self.gitea.statuses(self.name, commit)]


@pytest.fixture
def hosted(gitea, repo):
    return Hosted(gitea, repo, gitea.create_repository())
