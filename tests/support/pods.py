"""Runs a pod template's container as a process, with what a kubelet would give it."""

import os
import shutil
import stat
import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import agent
from agent.sandbox.processes import Child

# The image's `brokersync`. Only the folder where the ServiceAccount is mounted differs.
PROGRAM = """\
#!{python}
from kubernetes.aio.config import incluster_config

incluster_config.SERVICE_TOKEN_FILENAME = "serviceaccount/token"
incluster_config.SERVICE_CERT_FILENAME = "serviceaccount/ca.crt"

from agent.cli.main import main

main()
"""
BECOME = """\
import os, sys
if os.getuid() == 0:
    os.setgroups([]), os.setgid(int(sys.argv[2])), os.setuid(int(sys.argv[1]))
os.execv(sys.argv[3], sys.argv[3:])
"""


class Image:
    """The agent and its interpreter, where any user can run them. `folder` is open to all."""

    def __init__(self, folder):
        self.folder = folder
        home = self._public(Path(sys.base_prefix), "python", "site-packages", "test")
        packages = self._public(Path(sysconfig.get_path("purelib")), "packages")
        project = self._public(Path(agent.__file__).parents[1], "project", ".*")
        python = home / "bin" / f"python{sysconfig.get_python_version()}"
        program = folder / "bin" / "brokersync"
        program.parent.mkdir()
        program.write_text(PROGRAM.format(python=python))
        program.chmod(0o755)
        self.env = {
            "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": "/nonexistent",
            "PYTHONPATH": f"{project}{os.pathsep}{packages}",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if home != Path(sys.base_prefix):
            self.env["LD_LIBRARY_PATH"] = str(home / "lib")

    def _public(self, path, name, *left_out):
        """Tests that run as root may have Python in a folder that no other user can enter."""
        if os.getuid() or all(p.stat().st_mode & stat.S_IXOTH for p in (path, *path.parents)):
            return path
        ignored = shutil.ignore_patterns(*left_out)
        return shutil.copytree(path, self.folder / name, ignore=ignored, copy_function=_link)


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Pod(Child):
    """Its user is the template's if the tests run as root, and otherwise the tests' own."""

    def __init__(self, image, cluster, namespace, template):
        spec, [container] = template["spec"], template["spec"]["containers"]
        user, group = (spec["securityContext"][field] for field in ("runAsUser", "runAsGroup"))
        self._cluster, self._account = cluster, (spec["serviceAccountName"], namespace)
        root = image.folder / f"pod-{len(list(image.folder.iterdir()))}"
        self._mounted = root / "serviceaccount"
        self._mounted.mkdir(parents=True)
        (self._mounted / "ca.crt").write_bytes(cluster.plane.certificates.authority.read_bytes())
        self.rotate_token()

        mounts = {m["mountPath"]: root / m["name"] for m in container["volumeMounts"]}
        for folder in mounts.values():
            folder.mkdir()
            folder.chmod(0o777)
        server = urlsplit(cluster.plane.url)
        env = image.env | {
            "KUBERNETES_SERVICE_HOST": server.hostname,
            "KUBERNETES_SERVICE_PORT": str(server.port),
        }
        for variable in container["env"]:
            if field := variable.get("valueFrom", {}).get("fieldRef"):
                env[variable["name"]] = {"metadata.namespace": namespace}[field["fieldPath"]]
            else:
                env[variable["name"]] = str(mounts.get(variable["value"], variable["value"]))
        become = [sys.executable, "-I", "-c", BECOME, str(user), str(group)]
        program, *args = *container["command"], *container["args"]
        command = [*become, shutil.which(program, path=env["PATH"]), *args]
        super().__init__(command, root / "log", cwd=root, env=env)

    @property
    def logs(self):
        return self.output

    @property
    def uid(self):
        return Path(f"/proc/{self.process.pid}").stat().st_uid

    def rotate_token(self):
        path = self._cluster.path("ServiceAccount", *self._account)
        issued = self._cluster.request("POST", f"{path}/token", json={"spec": {}})
        self.token = issued["status"]["token"]
        (self._mounted / "next").write_text(self.token)
        (self._mounted / "next").replace(self._mounted / "token")
