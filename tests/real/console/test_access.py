"""Who gets in: on a laptop, and in the cluster as the chart starts the console."""

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from agent.console.access import csrf_token
from agent.model import names
from agent.sandbox.processes import LOOPBACK, free_port
from tests.support.chart import render
from tests.support.console import ask_fields
from tests.support.waiting import PATIENCE, eventually


def client(**options):
    return httpx.Client(trust_env=False, timeout=PATIENCE, **options)


def requests_on(source):
    annotations = source["metadata"].get("annotations", {})
    return [annotations.get(name) for name in (names.SYNC_REQUEST, names.APPROVE)]


def test_a_link_works_once_and_no_other_site_reads_or_acts(scene, console):
    link = console.link()
    page, stranger = console.blank_page(), console.blank_page()
    page.goto(link)
    expect(page.locator("h1")).to_have_text("4 things need a person")
    root, origin = page.url, page.evaluate("location.origin")
    for address, words in ((link, "This link no longer works"), (root, "You are not signed in")):
        assert stranger.goto(address).status == 401
        expect(stranger.locator("h1")).to_have_text(words)

    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert page.context.cookies(f"{origin}/") == []  # Other programs on loopback are not sent it.
    fields, before = ask_fields(page, "Sync now"), requests_on(scene.world.source())
    ours, theirs = {"Origin": origin}, {"Origin": "http://127.0.0.1:1"}
    with client(base_url=root, cookies={cookie["name"]: cookie["value"]}) as http:
        policy = http.get("").headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert http.get("", headers={"Host": "rebound.example.com"}).status_code == 421
        assert http.get("", headers=theirs).status_code == 403
        for form, headers in ((fields, theirs), (fields, {}), (fields | {"csrf": "0"}, ours)):
            assert http.post("ask", data=form, headers=headers).status_code == 403
        namesake = http.post("ask", data=fields | {"uid": "other"}, headers=ours)
        assert "deleted meanwhile" in namesake.text
        assert requests_on(scene.world.source()) == before
        assert http.post("ask", data=fields, headers=ours).status_code == 200
    assert requests_on(scene.world.source()) != before


@pytest.fixture
def in_cluster(scene, new_console, tmp_path):
    """With the chart's flags and files. Only the addresses and the mount's folder differ."""
    listen = f"{LOOPBACK}:{free_port()}"
    objects = render(
        only="console.yaml", console={"enabled": True, "externalUrl": f"http://{listen}"}
    )
    [container] = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    kubeconfig = objects["ConfigMap"]["data"]["kubeconfig"]
    plane = scene.cluster.plane
    (tmp_path / "kubeconfig").write_text(
        kubeconfig.replace("https://kubernetes.default.svc", plane.url)
    )
    (tmp_path / "ca.crt").write_bytes(plane.certificates.authority.read_bytes())
    flags = [each.replace("=/cluster/", f"={tmp_path}/") for each in container["args"][1:]]
    console = new_console(
        *flags, f"--listen={listen}", f"--agent-namespace={scene.agent.namespace}"
    )
    eventually(lambda: "listening" in console.command.logs, describe=lambda: console.command)
    console.root = f"http://{listen}"
    return console


def token_in(kubeconfig):
    return yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_in_the_cluster_each_request_has_only_the_rights_of_its_token(scene, in_cluster):
    approver, viewer, team, nobody = (
        token_in(scene.user(*each))
        for each in (
            ("approver", "approver"),
            ("viewer", "viewer"),
            ("team", "developer", scene.shop),
            ("nobody",),
        )
    )
    audit, root = (
        scene.cluster.audit(user=f"system:serviceaccount:{scene.shop}:approver"),
        in_cluster.root,
    )
    page = in_cluster.blank_page(extra_http_headers=bearer(approver))
    approval = ask_fields(in_cluster.go(page, scene.hold_path), "Approve")
    approval["typed-1"] = f"{scene.search}/suggestions"
    rotation = ask_fields(in_cluster.go(page, f"/instances/{scene.shop}/orders"), "Rotate")
    expect(page.locator("#history")).to_contain_text("no Git credentials")
    expect(page.get_by_role("link", name="Diff")).to_have_count(0)

    with client(base_url=root, headers={"Origin": root}) as http:

        def get(path, token):
            def loaded():
                return (reply := http.get(path, headers=bearer(token))).status_code != 202 and reply

            return eventually(loaded)

        def post(path, fields, token, csrf_of=None):
            form = fields | {"csrf": csrf_token(csrf_of or token)}
            return http.post(path, data=form, headers=bearer(token))

        assert http.get("/").status_code == 401
        assert get("/", "not-a-token").status_code == 401
        assert get("/", "long" * 5000).status_code == 401
        assert get("/diff", approver).status_code == 404
        for path in (
            "/instances",
            f"/instances?namespace={scene.search}",
            f"/?namespace={scene.shop}",
        ):
            assert "suggestions" in get(path, approver).text
            assert "suggestions" not in get(path, team).text
            assert get(path, nobody).status_code == 403
        assert get("/", approver).headers["Cache-Control"] == "no-store"

        assert post("/ask", rotation, approver, csrf_of=viewer).status_code == 403
        assert "Ask for the role" in post("/ask", rotation, viewer).text
        assert "Your rights do not cover this" in post(scene.hold_path, approval, viewer).text
        assert post(f"{scene.hold_path}?namespace={scene.shop}", approval, team).status_code == 403
        assert requests_on(scene.world.source())[1] is None
        assert scene.world.broker.operations().count("bind") == 2

    scene.cluster.delete("ClusterRoleBinding", f"{scene.shop}-approver")
    expect(page.locator("h1")).to_have_text("Your rights do not cover this")
    read = {each.resource for each in audit.reads()}
    assert "serviceinstances" in read
    assert "secrets" not in read
    logs = in_cluster.command.logs
    assert [each for each in (approver, viewer, team, nobody, "not-a-token") if each in logs] == []
