"""A bare client of the broker protocol, for testing brokers without the agent."""

import httpx


class BrokerClient(httpx.Client):
    def __init__(self, broker, **options):
        login = dict(broker.credentials)
        headers = {"X-Broker-API-Version": "2.17"}
        if "token" in login:
            headers["Authorization"] = f"Bearer {login['token']}"
        else:
            options["auth"] = (login["username"], login["password"])
        super().__init__(
            base_url=f"{broker.url}/v2", headers=headers, trust_env=False, timeout=60, **options
        )

    def __enter__(self):
        super().__enter__()
        self.service = self.get("/catalog").json()["services"][0]
        return self

    def call(self, method, path, plan, parameters=None, *, accepts_incomplete=True):
        """`path` is an instance's ID, or `INSTANCE/service_bindings/BINDING`."""
        plan_id = next(each["id"] for each in self.service["plans"] if each["name"] == plan)
        ids = {"service_id": self.service["id"], "plan_id": plan_id}
        query = {"accepts_incomplete": accepts_incomplete}
        if method == "DELETE":
            return self.delete(f"/service_instances/{path}", params=query | ids)
        body = ids | {"organization_guid": "org", "space_guid": "space", "parameters": parameters}
        return self.request(method, f"/service_instances/{path}", params=query, json=body)

    def fetch(self, path):
        return self.get(f"/service_instances/{path}")

    def poll(self, path):
        """The operation's state, or "gone"."""
        reply = self.fetch(f"{path}/last_operation")
        return "gone" if reply.status_code == 410 else reply.json()["state"]
