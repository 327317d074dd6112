"""Two teams with some of every trouble, under a running agent. The tests of a module share it."""

import secrets

import yaml

from tests.support.agent import QUICK
from tests.support.chart import DEPLOY
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually
from tests.support.workloads import using, workload

MARKUP = "</pre><img src=x onerror=alert(1)>"
DASHBOARD = "https://db.example.com/orders?a=1&b=2"
SCRIPT_URL = "javascript:alert(1)"
REMOVER = "remover@example.com"


class Scene:
    """In `shop`, orders is all right, reminders has failed, carts is in the bin, and sessions
    differs at the broker. In `search`, the removal of suggestions is held."""

    def __init__(self, world):
        self.world, self.cluster, self.agent = world, world.cluster, world.agent
        self.shop, self.search = world.namespace, world.cluster.new_namespace("search")
        self.hold_path = f"/holds/{self.agent.namespace}/default/changed-source"
        self._parameter = secrets.token_hex(12)
        self._install_roles()
        self._start()
        self._make_trouble()

    def secret_values(self):
        broker = self.world.broker
        bound = (each.credentials["password"] for each in broker.bindings.values())
        return [self._parameter, broker.credentials["password"], *bound]

    def user(self, name, role=None, namespace=None):
        """The kubeconfig of someone with one of the chart's roles, there or everywhere."""
        kubeconfig = self.cluster.kubeconfig_for(name, self.shop)
        if role:
            self.cluster.apply(
                {
                    "apiVersion": "rbac.authorization.k8s.io/v1",
                    "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
                    "metadata": {"name": f"{self.shop}-{name}", "namespace": namespace},
                    "roleRef": {"kind": "ClusterRole", "name": f"brokersync-{role}"},
                    "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.shop}],
                }
            )
            asked = ("auth", "can-i", "list", "serviceinstances.servicecatalog.k8s.io")
            where = f"--namespace={namespace or self.shop}"
            eventually(lambda: self.cluster.kubectl(*asked, where, kubeconfig=kubeconfig))
        return kubeconfig

    def _install_roles(self):
        manifests = (DEPLOY / "manifests/deployment/brokersync.yaml").read_text()
        for obj in filter(None, yaml.load_all(manifests, yaml.CSafeLoader)):
            if obj["kind"] == "ClusterRole":
                self.cluster.apply(obj)

    def _start(self):
        world = self.world
        costs = [{"amount": {"usd": 5}, "unit": "MONTHLY"}]
        world.broker.plan("small").update(free=False, metadata={"costs": costs})
        self.cluster.put_secret("admin", {"json": f'{{"password": "{self._parameter}"}}'})
        for name, namespace in (("orders", self.shop), ("suggestions", self.search)):
            self.cluster.create(workload("Deployment", f"{name}-app", using(name), namespace))
        orders = instance(
            "orders",
            labels={"tier": "gold"},
            parameters={"note": MARKUP},
            parametersFrom=[{"secretKeyRef": {"name": "admin", "key": "json"}}],
        )
        held = [each("suggestions", namespace=self.search) for each in (instance, binding)]
        world.broker.amend("provision", {"dashboard_url": DASHBOARD}, times=None)
        self.first_commit = world.repo.commit(
            world.broker_declaration(),
            {"<b>orders.yaml": [binding("orders"), orders], "suggestions.yaml": held},
            instance("carts"),
        )
        self.agent.start(*QUICK, "--deletion-grace=1d", "--verify-interval=2s", "--interval=1s")
        world.wait_until_synced(self.first_commit)
        world.broker.clear_faults()

    def _make_trouble(self):
        world, repo, broker = self.world, self.world.repo, self.world.broker
        broker.amend("provision", {"dashboard_url": SCRIPT_URL})
        repo.commit(instance("sessions", "medium", parameters={"size": 1}))
        sessions = world.wait_until_ready("ServiceInstance", "sessions")
        broker.instances[sessions["spec"]["externalID"]].parameters = {"size": 2}
        broker.answer("provision", 400, {"description": MARKUP}, times=None)
        lines = (repo.path / "suggestions.yaml").read_text().splitlines(keepends=True)
        off = {"suggestions.yaml": "".join(f"# {line}" for line in lines)}
        # Apart, since an instance that arrives while another leaves is held as a rename.
        repo.commit(instance("reminders"))
        eventually(lambda: self._has("reminders", "Stalled", "True"))
        repo.commit(remove=["carts"])
        eventually(lambda: world.instance("carts")["status"]["pruneMark"])
        repo.commit(off, author=REMOVER)
        eventually(lambda: world.source()["status"]["holds"])
        eventually(lambda: self._has("sessions", "Verified", "False"))

    def _has(self, name, condition, status):
        return self.cluster.condition("ServiceInstance", name, condition)["status"] == status
