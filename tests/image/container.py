"""Runs a pod template's container from the built image, with what a kubelet would give it."""

from dataclasses import replace
from urllib.parse import urlsplit

from agent.sandbox.processes import Child
from tests.support.chart import HOME

SERVICE_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"  # /var/run links to /run.


class Container(Child):
    """Its root is read-only, and its volumes are empty folders in `folder`."""

    def __init__(self, image, cluster, template, folder):
        spec, [container] = template["spec"], template["spec"]["containers"]
        mounts = {each["mountPath"]: folder / each["name"] for each in container["volumeMounts"]}
        mounts[SERVICE_ACCOUNT] = account = folder / "serviceaccount"
        for mount_point, volume in mounts.items():
            image.path(mount_point).mkdir(parents=True, exist_ok=True)  # As a runtime does.
            volume.mkdir(parents=True)
            volume.chmod(0o777)
        path = cluster.path("ServiceAccount", spec["serviceAccountName"], HOME)
        issued = cluster.request("POST", f"{path}/token", json={"spec": {}})
        (account / "token").write_text(issued["status"]["token"])
        (account / "ca.crt").write_bytes(cluster.plane.certificates.authority.read_bytes())

        server = urlsplit(cluster.plane.url)
        env = {"KUBERNETES_SERVICE_HOST": server.hostname}
        env["KUBERNETES_SERVICE_PORT"] = str(server.port)
        for variable in container["env"]:
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            env[variable["name"]] = HOME if field == "metadata.namespace" else variable["value"]
        user = "{runAsUser}:{runAsGroup}".format(**spec["securityContext"])
        argv = *container["command"], *container["args"]
        command = replace(image, user=user).command(*argv, env=env, mounts=mounts)
        super().__init__(command, folder / "log")

    @property
    def logs(self):
        return self.output
