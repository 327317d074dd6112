"""`brokersync recover`."""

from typing import TYPE_CHECKING, Annotated

from agent.cli.consent import Yes, ask_first, say
from agent.cli.flags import ClusterFlags, flag, grouped, listed
from agent.cli.source_flags import SourceFlags, spec_over
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.objects import Key, spec_of
from agent.model.settings import Settings
from agent.model.sight import Sight

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster


@grouped
def recover(
    source: SourceFlags,
    where: ClusterFlags,
    yes: Yes = False,
    allow_host: Annotated[
        list[str] | None, flag("A host that tenants may name, or *.domain.", panel="Cluster")
    ] = None,
    # So that one set of flags serves `recover` and `sync`.
    no_leader_elect: Annotated[bool, flag("Ignored.", hidden=True)] = False,
) -> None:
    """Take a ledger over after the loss or the restore of a cluster, and adopt its IDs.

    Without --repo it takes the GitSource that --name gives, as NAME or NAMESPACE/NAME.
    """
    from agent.kube.identity import current_user
    from agent.loops.ledger.preflight import check_can_finish
    from agent.loops.ledger.takeover import Proposal, Takeover
    from agent.loops.source.own_source import OwnSource
    from agent.report.origin import origin_with_sources
    from agent.report.recovery import closing_lines, proposal_lines

    spec = source.spec()
    own = OwnSource(source.name, spec) if source.repo else None

    def takeover_in(cluster: "Cluster") -> Takeover:
        settings = Settings(cluster.agent_namespace, allowed_hosts=listed(allow_host))
        return Takeover(cluster.api, settings, own.url_for if own else str)

    async def propose(cluster: "Cluster") -> Proposal | None:
        takeover = takeover_in(cluster)
        namespace, _, name = source.name.rpartition("/")
        key = Key(kinds.SOURCE.name, namespace or cluster.agent_namespace, name)
        say(origin_with_sources(Sight(cluster.name), [key]))
        stored = (await takeover.load()).get(key)
        if stored is None and own is None:
            raise PermanentError(
                f"There is no {key}. Check --agent-namespace and --name, "
                "or give --repo and --ledger."
            )
        stated = spec_over(spec_of(stored or {}), spec)
        found = await takeover.propose(OwnSource(name, stated).as_object(key.namespace, stored))
        if found:
            await check_can_finish(found, cluster.api)
        return found

    async def carry_out(cluster: "Cluster") -> None:
        assert proposal
        takeover = takeover_in(cluster)
        await takeover.load()
        await takeover.carry_out(proposal, await current_user(cluster.api))

    if (proposal := where.run(propose)) is None:
        say("The ledger is this cluster's and up to date, so there is nothing to recover.")
        return
    lines = proposal_lines(proposal.ledger, proposal.fault, proposal.recovery)
    ask_first(lines, "Take the ledger over?", yes=yes)
    where.run(carry_out)
    say(*closing_lines(proposal.ledger))
