"""Random states of a repository, each a few edits away from the last, and not always valid."""

from copy import deepcopy

from tests.support.manifests import binding, instance

PLANS = ("small", "medium", "slow")
INSTANCES = ("orders", "users", "cache", "audit", "search")


def next_state(rng, state, edits):
    """A state maps file names to declarations, or to text."""
    state = {file: deepcopy(body) for file, body in state.items() if isinstance(body, dict)}
    for _ in range(edits):
        rng.choices(list(_EDITS), list(_EDITS.values()))[0](rng, state)
    return state


def _pick(rng, state, kind=None):
    found = [
        body
        for body in state.values()
        if isinstance(body, dict) and kind in (None, body["kind"].removeprefix("Service"))
    ]
    return rng.choice(found) if found else _add_instance(rng, state)


def _bindings_of(state, name):
    return [
        file
        for file, body in state.items()
        if isinstance(body, dict) and body["spec"].get("instanceRef") == {"name": name}
    ]


def _annotate(body, name, value):
    body["metadata"].setdefault("annotations", {})[f"brokersync.dev/{name}"] = value


def _add_instance(rng, state):
    name = rng.choice(INSTANCES)
    return state.setdefault(f"{name}.yaml", instance(name, rng.choice(PLANS)))


def _add_or_repoint_binding(rng, state):
    name, target = f"app-{rng.randrange(5)}", _pick(rng, state, "Instance")["metadata"]["name"]
    state[f"{name}-binding.yaml"] = binding(name, target)


def _change_plan(rng, state):
    plan = rng.choice((*PLANS, *PLANS, "unknown"))
    _pick(rng, state, "Instance")["spec"]["clusterServicePlanExternalName"] = plan


def _change_parameters(rng, state):
    _pick(rng, state)["spec"]["parameters"] = rng.choice([{}, {"size": 1}, {"size": 2}])


def _label(rng, state):
    _pick(rng, state)["metadata"]["labels"] = {"team": rng.choice("ab")}


def _ask_again(rng, state):
    body = _pick(rng, state)
    if body["kind"] == "ServiceBinding":
        _annotate(body, "rotate", str(rng.randrange(1000)))
    else:
        body["spec"]["updateRequests"] = body["spec"].get("updateRequests", 0) + 1


def _rename_secret(rng, state):
    if (body := _pick(rng, state, "Binding"))["kind"] == "ServiceBinding":
        body["spec"]["secretName"] = f"login-{rng.randrange(3)}"


def _set_policy(rng, state):
    _annotate(_pick(rng, state, "Instance"), "deletion-policy", rng.choice(["retain", "protect"]))


def _remove_one(rng, state):
    body = _pick(rng, state)
    del state[next(file for file in state if state[file] is body)]


def _remove_with_bindings(rng, state):
    name = _pick(rng, state, "Instance")["metadata"]["name"]
    for file in (f"{name}.yaml", *_bindings_of(state, name)):
        del state[file]


def _rename(rng, state):
    body, new = _pick(rng, state, "Instance"), f"renamed-{rng.randrange(1000)}"
    old, body["metadata"]["name"] = body["metadata"]["name"], new
    state[f"{new}.yaml"] = state.pop(f"{old}.yaml")
    for file in _bindings_of(state, old):
        state[file]["spec"]["instanceRef"]["name"] = new
    if rng.random() < 0.7:
        _annotate(body, "moved-from", old)


def _break_a_file(_, state):
    state["broken.yaml"] = "kind: [\n"


_EDITS = {
    _add_instance: 8,
    _add_or_repoint_binding: 9,
    _change_plan: 4,
    _change_parameters: 5,
    _label: 2,
    _ask_again: 3,
    _rename_secret: 2,
    _set_policy: 1,
    _remove_one: 3,
    _remove_with_bindings: 4,
    _rename: 2,
    _break_a_file: 0.5,
}
