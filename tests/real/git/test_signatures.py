import subprocess
import tempfile

import pytest

from agent.model.commits import GitAccess
from agent.model.errors import PermanentError
from tests.support.git_tools import command_lines, need, ssh_key


@pytest.fixture(params=["ssh", "openpgp"])
def new_key(request, origin, home, monkeypatch):
    """Makes a key, and gives the name to sign with and its public half."""
    origin.git("config", "gpg.format", request.param)

    def gpg(*arguments):
        return subprocess.check_output([need("gpg"), "--batch", "--quiet", *arguments])

    def make(name):
        if request.param == "ssh":
            return home / name, ssh_key(home / name)[1]
        email = f"{name}@example.com"
        gpg("--passphrase", "", "--quick-generate-key", email, "ed25519")
        return email, gpg("--export", "--armor", email)

    with tempfile.TemporaryDirectory() as keyring:  # Short enough for the path of a socket.
        monkeypatch.setenv("GNUPGHOME", keyring)
        yield make
        if request.param == "openpgp":
            subprocess.run([need("gpgconf"), "--kill", "gpg-agent"], check=True)


def signed_commit(origin, key):
    origin.git("commit", "--allow-empty", "--message=Signed", f"--gpg-sign={key}")
    return origin.head


def test_only_a_commit_signed_by_a_trusted_key_is_accepted(origin, mirror, new_key, cache):
    (by_member, member), (by_stranger, stranger) = new_key("member"), new_key("stranger")
    trusting = GitAccess(trusted_keys={"notes": b"Our keys", "member": member})

    signed = signed_commit(origin, by_member)
    assert mirror.fetch("main", trusting).sha == signed
    for keys in ({"stranger": stranger}, {}):
        with pytest.raises(PermanentError, match="no valid signature"):
            mirror.fetch("main", GitAccess(trusted_keys=keys))

    signed_commit(origin, by_stranger)
    with pytest.raises(PermanentError, match="no valid signature"):
        mirror.fetch("main", trusting)

    origin.commit({"a": "3"})
    mirror.fetch("main")
    with pytest.raises(PermanentError, match="is not signed"):
        mirror.fetch("main", trusting)
    assert command_lines(str(cache)) == []


def test_a_commit_that_was_changed_after_signing_is_refused(origin, mirror, new_key, tmp_path):
    by_member, member = new_key("member")
    signed_commit(origin, by_member)
    (tmp_path / "edited").write_text(origin.git("cat-file", "commit", "HEAD") + " more\n")
    edited = origin.git("hash-object", "-w", "-t", "commit", tmp_path / "edited")
    origin.git("update-ref", "refs/heads/main", edited)
    with pytest.raises(PermanentError, match="no valid signature"):
        mirror.fetch("main", GitAccess(trusted_keys={"member": member}))


def test_ssh_keys_may_come_as_a_list_in_which_comments_count_for_nothing(origin, mirror, home):
    origin.git("config", "gpg.format", "ssh")
    (_, other), (_, member) = ssh_key(home / "other"), ssh_key(home / "member")
    sha = signed_commit(origin, home / "member")
    listed = GitAccess(trusted_keys={"all": other + b"dev@example.com " + member})
    assert mirror.fetch("main", listed).sha == sha
    with pytest.raises(PermanentError, match="no valid signature"):
        mirror.fetch("main", GitAccess(trusted_keys={"all": other + b"# " + member}))
