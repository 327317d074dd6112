"""What deploy/ installs, in a cluster that has never seen brokersync, under real RBAC."""

import json
import runpy
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml

from agent.model import kinds, names
from agent.sandbox.processes import LOOPBACK, free_port
from tests.support.agent import QUICK
from tests.support.chart import DEPLOY, HOME, helm, render
from tests.support.cluster import ApiError, Cluster
from tests.support.control_plane import control_plane
from tests.support.manifests import binding, instance
from tests.support.pods import Image, Pod
from tests.support.served import Served
from tests.support.waiting import PATIENCE, eventually


def test_the_generated_files_are_current():
    generated = runpy.run_path(str(DEPLOY / "generate.py"))["generated"]()
    stale = [path.name for path, text in generated if path.read_text() != text]
    assert not stale, "Run deploy/generate.py."


def test_no_value_is_required_and_each_one_reaches_its_place():
    helm("lint", "--strict", "--kube-version=1.34.0", DEPLOY / "chart")
    assert {"Deployment", "Service", "PodDisruptionBudget"} <= render().keys()
    assert "kind: Group" not in (DEPLOY / "manifests/deployment/brokersync.yaml").read_text()

    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    monitored = {"enabled": True, "labels": {"release": "monitoring"}}
    objects = render(
        source={
            "repo": "git@git.test:a/b",
            "maxDeprovisions": 0,
            "deprovisionWindow": "1h",
            "allowEmpty": True,
            "ref": "1.10",
        },
        deployment={"schedule": "*/5 * * * *", "timeZone": "Asia/Tokyo", "verifyInterval": "6h"},
        allowedHosts=["*.git.test"],
        restrictBrokerHosts=True,
        rbac={"extraRules": [rule]},
        serviceMonitor=monitored,
        prometheusRule=monitored,
        nodeSelector={"pool": "system"},
    )
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"pool": "system"}
    assert pod["containers"][0]["args"] == [
        *("run", "--listen=:8080", "--schedule=*/5 * * * *", "--time-zone=Asia/Tokyo"),
        "--verify-interval=6h",
        *("--allow-empty", "--deprovision-window=1h", "--max-deprovisions=0"),
        *("--ref=1.10", "--repo=git@git.test:a/b"),
        *("--allow-host=*.git.test", "--restrict-broker-hosts"),
    ]
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(
        (DEPLOY / "chart/alerts.yaml").read_text()
    )
    monitor = objects["ServiceMonitor"]
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items()
        <= objects["Service"]["metadata"]["labels"].items()
    )


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"mode": "daemonset"}, "mode"),
        ({"source": {"repository": "https://git.test/a/b"}}, "repository"),
        ({"source": {"repo": "https://ci:s3cret@git.test/a/b"}}, "holds credentials"),
        ({"source": {"path": "services"}}, "need source.repo"),
        ({"source": {"repo": "git@git.test:a/b", "holdInUse": True}}, "rbac.consumers"),
        ({"deployment": {"interval": "5 minutes"}}, "interval"),
        ({"deployment": {"previews": True}}, "deployment.webhookSecret"),
        ({"mode": "cronjob", "serviceMonitor": {"enabled": True}}, "serves no metrics"),
    ],
)
def test_a_mistaken_value_is_refused_before_anything_is_installed(values, words):
    assert words in render(check=False, **values)


@pytest.fixture(scope="module")
def bare_cluster():
    with control_plane(audit=True) as plane, closing(Cluster(plane)) as cluster:
        cluster.kubectl("apply", "-f", DEPLOY / "manifests/namespace.yaml")
        yield cluster


@pytest.fixture
def cluster(bare_cluster):
    bare_cluster.namespace = bare_cluster.new_namespace()
    return bare_cluster


@pytest.fixture(scope="module")
def image():
    with tempfile.TemporaryDirectory(prefix="brokersync-image-") as folder:
        Path(folder).chmod(0o755)
        yield Image(Path(folder))


class Site:
    """A cluster, a repository at Gitea, and the pods that a kubelet would have started."""

    def __init__(self, world, hosted, image):
        self.world, self.cluster, self.hosted, self._image = world, world.cluster, hosted, image
        world.agent.namespace = HOME
        self.cluster.put_secret("git", hosted.credentials, HOME)
        self.source = {"repo": hosted.url, "gitSecret": "git", "forge": "gitea"}
        self.audit = self.cluster.audit(user=f"system:serviceaccount:{HOME}:brokersync")
        self.pods, self.cleanup = [], ExitStack()

    def helm(self, *args, **values):
        return helm(*args, f"--kubeconfig={self.cluster.kubeconfig}", values=values)

    def install(self, **values):
        self.cleanup.callback(self.helm, "uninstall", "brokersync", "--ignore-not-found")
        chart = ("install", "brokersync", DEPLOY / "chart")
        self.helm(*chart, source=self.source, extraArgs=QUICK, **values)

    def template(self, kind):
        found = self.cluster.kubectl("get", kind, "brokersync", "-n", HOME, "-o", "json")
        spec = json.loads(found.stdout)["spec"]
        return spec.get("jobTemplate", {"spec": spec})["spec"]["template"]

    def admit(self, template):
        """The namespace enforces the Pod Security level `restricted`."""
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "a"},
            "spec": template["spec"],
        }
        self.cluster.request("POST", f"/api/v1/namespaces/{HOME}/pods?dryRun=All", json=pod)

    def start(self, template):
        self.admit(template)
        self.pods.append(Pod(self._image, self.cluster, HOME, template))
        return self.cleanup.enter_context(self.pods[-1])

    def go_through_the_main_job(self, carry_out):
        """`carry_out` returns once the commit has been synced."""
        push, broker = self.hosted.push, self.world.broker
        kept = instance("kept", annotations={names.DELETION_POLICY: "retain"})
        carry_out(push(instance("orders"), binding("orders"), kept))
        [bound] = broker.bindings.values()
        assert self.cluster.secret("orders")["password"] == bound.credentials["password"]
        rotated = binding("orders", annotations={names.ROTATE: "1"})
        carry_out(push(instance("orders", "medium"), rotated, remove=["kept"]))
        assert self.cluster.secret("orders")["password"] != bound.credentials["password"]
        carry_out(push(kept, remove=["orders-binding"]))
        carry_out(last := push(remove=["orders"]))
        assert (len(broker.instances), broker.bindings) == (1, {})
        assert self.cluster.find("Secret", "orders") is None
        assert [each for each in self.audit.requests() if each.status == 403] == []
        return last

    def assert_only_the_agent_is_gone(self):
        assert self.cluster.find("ClusterRole", "brokersync") is None
        for kind in kinds.CUSTOM_KINDS:
            crd = self.cluster.get(kinds.CRD.name, kind.crd_name)
            assert "deletionTimestamp" not in crd["metadata"]
        assert "deletionTimestamp" not in self.world.instance("kept")["metadata"]
        assert self.cluster.find("Secret", "brokersync-digest-key", HOME)
        assert len(self.world.broker.instances) == 1


@pytest.fixture
def site(world, hosted, image):
    site = Site(world, hosted, image)
    with site.cleanup:
        yield site
    print(*(pod.logs for pod in site.pods))
    site.cluster.wipe()


def test_the_charts_deployment_does_the_main_job_and_outlives_its_token(site):
    cluster, world = site.cluster, site.world
    site.hosted.push()
    site.install(deployment={"host": LOOPBACK, "port": free_port(), "interval": "200ms"})
    template = site.template("deployment")
    with pytest.raises(ApiError, match="restricted"):
        site.admit({"spec": template["spec"] | {"securityContext": {}}})
    pod = site.start(template)
    served, [container] = Served(pod), template["spec"]["containers"]
    assert served.address.endswith(f":{container['ports'][0]['containerPort']}")
    assert pod.uid != 0
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        eventually(lambda probe=probe: served.get(container[probe]["httpGet"]["path"]).is_success)
    last = site.go_through_the_main_job(world.wait_until_synced)
    eventually(lambda: site.hosted.statuses(last)[-1][0] == "success")

    old = {"Authorization": f"Bearer {pod.token}"}
    account = cluster.delete("ServiceAccount", "brokersync", HOME)
    cluster.create(account | {"metadata": {"name": "brokersync", "namespace": HOME}})
    pod.rotate_token()
    eventually(lambda: cluster.http.get("/api", headers=old).status_code == 401)
    world.wait_until_synced(site.hosted.push({"README.md": "Edited\n"}))

    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", DEPLOY / "chart/crds")
    upgrade = ("upgrade", "brokersync", DEPLOY / "chart", "--reset-then-reuse-values")
    site.helm(*upgrade, image={"tag": "next"})
    upgraded = site.template("deployment")["spec"]["containers"]
    assert upgraded == [container | {"image": "brokersync:next"}]

    site.helm("uninstall", "brokersync")
    site.assert_only_the_agent_is_gone()


def test_the_charts_cronjob_resumes_what_a_pass_left_and_does_the_main_job(site):
    def one_pass(*flags):
        template = site.template("cronjob")
        template["spec"]["containers"][0]["args"] += flags
        return site.start(template).process.wait(2 * PATIENCE)

    def converge(_commit):
        assert one_pass() == 0

    site.install(mode="cronjob")
    broker = site.world.broker
    broker.hold("provision")
    slow = site.hosted.push(instance("orders", "slow"))
    eventually(lambda: one_pass("--timeout=3s") == 1 and broker.operations())
    broker.clear_faults()
    converge(slow)
    assert broker.operations() == ["provision"]
    site.go_through_the_main_job(converge)


def test_the_plain_manifests_do_the_main_job_and_leave_the_crds_behind(site):
    kubectl = site.cluster.kubectl
    kubectl("apply", "--server-side", "--force-conflicts", "-f", DEPLOY / "chart/crds")
    kubectl("wait", "--for=condition=Established", "crd", "--all")
    kubectl("apply", "--dry-run=server", "-k", DEPLOY / "manifests/cronjob")
    folder = DEPLOY / "manifests/deployment"
    site.cleanup.callback(kubectl, "delete", "--ignore-not-found", "-k", folder)
    kubectl("apply", "-k", folder)
    spec = {"repository": site.hosted.url, "secretRef": {"name": "git"}, "interval": "200ms"}
    head = {"apiVersion": kinds.OWN_API, "kind": "GitSource"}
    site.cluster.create(head | {"metadata": {"name": "default", "namespace": HOME}, "spec": spec})
    template = site.template("deployment")
    template["spec"]["containers"][0]["args"] += [f"--listen={LOOPBACK}:0", *QUICK]
    site.start(template)
    site.go_through_the_main_job(site.world.wait_until_synced)

    kubectl("delete", "-k", folder)
    site.assert_only_the_agent_is_gone()


def test_each_role_can_do_its_job_and_no_more(site):
    world, cluster = site.world, site.cluster
    extra = {"apiGroups": [""], "resources": ["services"], "verbs": ["list"]}
    site.source["maxDeprovisions"] = 0
    printed = world.agent.cli("crds").stdout  # Helm must get along with what is there already.
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=printed)
    site.install(mode="cronjob", rbac={"extraRules": [extra]})
    site.hosted.push(instance("orders"))
    assert site.start(site.template("cronjob")).process.wait(2 * PATIENCE) == 0
    site.hosted.push(remove=["orders"])
    assert site.start(site.template("cronjob")).process.wait(2 * PATIENCE) == 1

    def acting_as(role, *scope):
        bind = ("create", *scope, role, f"--clusterrole=brokersync-{role}")
        cluster.kubectl(*bind, f"--serviceaccount={world.namespace}:{role}")
        return {"KUBECONFIG": str(cluster.kubeconfig_for(role)), "BROKERSYNC_AGENT_NAMESPACE": HOME}

    def may(who, verb, resource, namespace=world.namespace):
        group = next((k.group for k in kinds.KINDS.values() if k.plural == resource), "")
        user = f"system:serviceaccount:{HOME if who == 'brokersync' else world.namespace}:{who}"
        asked = {"verb": verb, "group": group, "resource": resource, "namespace": namespace}
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.request("POST", path, json=review)["status"]["allowed"]

    viewer, approver = (acting_as(role, "clusterrolebinding") for role in ("viewer", "approver"))
    acting_as("developer", "rolebinding", "-n", world.namespace)
    assert "orders" in world.agent.cli("diff", world.repo.path, env=viewer, expect=1).stdout
    assert "forbidden" in world.agent.cli("approve", "--yes", env=viewer, expect=2).stderr
    world.agent.cli("approve", "--yes", env=approver, expect=0)
    assert site.start(site.template("cronjob")).process.wait(2 * PATIENCE) == 0
    assert world.broker.instances == {}

    [role] = cluster.list("ClusterRole", labelSelector="servicebinding.io/controller=true")
    acting_as(role["metadata"]["name"].removeprefix("brokersync-"), "clusterrolebinding")
    assert all(may("servicebinding", verb, "servicebindings") for verb in ("get", "list", "watch"))
    assert not may("servicebinding", "update", "servicebindings")

    assert may("developer", "create", "gitsources")
    assert not may("developer", "create", "gitsources", HOME)
    for who in ("viewer", "developer", "approver", "servicebinding"):
        assert not any(may(who, verb, "secrets") for verb in ("get", "list"))
        assert not any(may(who, verb, "serviceinstances") for verb in ("create", "delete"))
    assert may("brokersync", "list", "services")
    for verb, resource in [("create", "pods"), ("update", "namespaces"), ("create", "leases")]:
        assert not may("brokersync", verb, resource)
