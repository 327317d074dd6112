"""The Git side of one source. All of it blocks, so it runs on that source's own thread."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agent.core.diff import authors
from agent.core.diff.given import Inventory
from agent.core.ledger.prior_instances import moved_from
from agent.core.prune.former_bindings import FormerBindings
from agent.core.prune.history import Head, History
from agent.core.text.addresses import same_repository
from agent.git.mirror import Mirror
from agent.loops.reading import Reader
from agent.model import kinds
from agent.model.commits import Commit, GitAccess
from agent.model.declarations import Declaration, Declarations, Tree
from agent.model.errors import PermanentError, RefusedCommitError
from agent.model.journal import Author
from agent.model.objects import Json, Key, key_of
from agent.model.sources import Decryption, RemovalHistory, Revision, Source
from agent.model.supporting import possible_keys


class _Searched(NamedTuple):
    head: Head
    keys: frozenset[Key]
    removals: dict[Key, RemovalHistory]


class Checkout:
    def __init__(self, source: Source, url: str, cache: Path) -> None:
        """`url` is the source's repository, with any credentials that came with it."""
        self._source = source
        self._mirror = Mirror(url, cache)
        self._reader = Reader.of(source)
        self._decryption = self._read_with = Decryption(is_required=True)
        self._tree: Tree = {}
        self._authors: dict[Key, Author] = {}
        self._history = History(self._declarations_at, source.default_namespace)
        self._former_bindings = FormerBindings(self._declarations_at)
        self._searched: _Searched | None = None
        self._earlier = ("", Declarations())
        self._claims: dict[Source, frozenset[Key]] = {}
        self.head: Commit | None = None
        self.declarations = Declarations()

    def serves(self, source: Source) -> bool:
        def place(each: Source) -> tuple[object, ...]:
            kinds = each.also_kinds, each.ignore_kinds
            how_it_is_read = each.default_namespace, kinds, each.helm, each.verify_secret
            return each.repository, each.ref, each.path, how_it_is_read

        return place(source) == place(self._source)

    def decrypt_with(self, decryption: Decryption) -> None:
        """From the next read on. It does not block."""
        self._decryption = decryption

    def refresh(self, access: GitAccess) -> bool:
        """Fetches, and reads the commit if it is new. On a failure, what was read last stays."""
        return self._move_to(self._mirror.fetch(self._source.ref, access))

    def merge_in(self, ref: str, access: GitAccess, *, squash: bool = False) -> str | None:
        """Moves to what merging `ref` into the source's branch would give, and returns its commit.

        None if there is no such thing: the source follows no branch, or one with another history.
        """
        if not self._mirror.is_branch(self._source.ref, access):
            return None
        ours, theirs = (self._mirror.fetch(each, access) for each in (self._source.ref, ref))
        mine, other = (self._mirror.ancestry(each.sha) for each in (ours, theirs))
        if mine.keys().isdisjoint(other):
            return None
        if ours.sha in other and not squash:
            self._move_to(theirs)
        else:
            merged = self._mirror.merge(ours.sha, theirs.sha, squash=squash)
            self._move_to(replace(theirs, sha=merged))
        return theirs.sha

    def take_working_tree(self) -> None:
        self._move_to(Commit(self._mirror.commit_working_tree(), ""))

    def _move_to(self, head: Commit) -> bool:
        decryption = self._decryption
        if (self.head, self._read_with) == (head, decryption) and self.declarations.complete:
            return False
        tree = self._tree_to_read(head.sha)
        try:
            declarations = self._reader.read(tree, self._source.path, decryption)
        except PermanentError as error:
            raise RefusedCommitError(str(error), head.sha) from error
        self._read_with = decryption
        is_new = (head, declarations) != (self.head, self.declarations)
        if self.head and self.declarations.complete:  # It is likely to be the baseline.
            self._earlier = self.head.sha, self.declarations
        self.head, self._tree, self.declarations = head, tree, declarations
        if is_new:
            self._authors, self._claims, self._searched = {}, {}, None
        return is_new

    def _tree_to_read(self, sha: str) -> Tree:
        return self._tree_at(sha)

    def _tree_at(self, sha: str) -> Tree:
        return self._mirror.tree(sha, (self.head.sha, self._tree) if self.head else None)

    def revision(self, inventory: Inventory, baseline: Json, others: Iterable[Source]) -> Revision:
        """Asks the history only about what the inventory has found to differ."""
        assert self.head
        self._find_authors(self.head, inventory)
        revision = Revision(self.declarations, self.head.sha, authors=dict(self._authors))
        leaving = frozenset(map(key_of, inventory.undeclared))
        retained = frozenset(inventory.retained if inventory.changed else ())
        if not leaving and not retained:
            return revision
        last = baseline.get("revision", self.head.sha)
        head = Head(self.head.sha, self.declarations.files, self._folder, self._source.path, last)
        renamed = retained & inventory.maybe_renamed
        # One may have come back and moved on, under names that the cluster never saw.
        traced = retained if any(map(moved_from, inventory.changed)) else renamed
        removals = self._assumed_removals(inventory) | self._removals(head, leaving | traced)
        renamed |= {key for key in traced & removals.keys() if removals[key].is_recent}
        if any(each.key.kind == kinds.BINDING.name for each in inventory.changed):
            removals = self._former_bindings.added_to(removals, self._mirror, head)
        revision = replace(revision, removals=removals, claimed=self._claimed(leaving, others))
        if last != self.head.sha and last not in self._mirror.ancestry(self.head.sha):
            return replace(revision, rewritten=True, dropped=retained)
        before = self._declarations_at(last)
        added = self.declarations.valid.keys() - before.valid.keys() - before.frozen
        dropped = authors.dropped(before.valid, retained) if last != self.head.sha else ()
        return replace(revision, added=frozenset(added), dropped=renamed.union(dropped))

    @property
    def _folder(self) -> str:
        return folder_of(self._source.path, self.declarations)

    def _find_authors(self, head: Commit, inventory: Inventory) -> None:
        present = {each.key: each for each in inventory.changed if each.key not in self._authors}
        if present:
            with closing(self._mirror.history(head.sha, self._folder)) as commits:
                parse = self._reader.declarations_in
                self._authors |= authors.authors(head, commits, parse, present)

    def _assumed_removals(self, inventory: Inventory) -> dict[Key, RemovalHistory]:
        """The history of a wholly encrypted document takes the key, so a diff assumes the worst."""
        hidden = {key for keys in self._read_with.identities.values() for key in keys}
        return {
            key: RemovalHistory(Declaration(key, obj, "", 0), is_recent=True)
            for obj in inventory.undeclared
            if (key := key_of(obj)) in hidden
        }

    def _removals(self, head: Head, leaving: frozenset[Key]) -> dict[Key, RemovalHistory]:
        searched = self._searched
        if not (searched and searched.head == head and searched.keys >= leaving):
            found = self._history.removals(self._mirror, head, leaving) if leaving else {}
            searched = self._searched = _Searched(head, leaving, found)
        return searched.removals

    def _declarations_at(self, sha: str) -> Declarations:
        if self.head and sha == self.head.sha:
            return self.declarations
        if self._earlier[0] != sha:  # The history asks for a commit's parent, and then for that.
            keys = replace(self._read_with, is_required=False)  # Its key may be gone.
            tree = self._tree_at(sha)
            self._earlier = sha, read_if_there(self._reader, tree, self._source.path, keys)
        return self._earlier[1]

    def _claimed(self, leaving: frozenset[Key], others: Iterable[Source]) -> dict[Key, list[Key]]:
        """What this commit declares under other sources' paths, even if they have not seen it."""
        own = self._source
        claimed: dict[Key, list[Key]] = {}
        for other in others if leaving else ():
            is_alike = same_repository(other.repository, own.repository, any_case=True)
            if is_alike and other.ref == own.ref:
                for key in leaving & self._declared_by(other):
                    claimed.setdefault(key, []).append(other.key)
        return claimed

    def _declared_by(self, other: Source) -> frozenset[Key]:
        if other not in self._claims:
            found = read_if_there(Reader.of(other), self._tree, other.path, Decryption())
            self._claims[other] = found.frozen.union(found.valid, possible_keys(found, other))
        return self._claims[other]

    def interrupt(self) -> None:
        self._mirror.interrupt()

    def close(self) -> None:
        self._mirror.close()


def folder_of(path: str, declarations: Declarations) -> str:
    """One that holds all that a source reads."""
    inside = all(file == path or file.startswith(f"{path}/") for file in declarations.files)
    return path if inside else ""


def read_if_there(reader: Reader, tree: Tree, path: str, decryption: Decryption) -> Declarations:
    try:
        return reader.read(tree, path, decryption)
    except PermanentError:  # Its path does not exist.
        return Declarations()
