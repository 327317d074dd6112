"""What the API server says of its own work."""

from prometheus_client.parser import text_string_to_metric_families


def server_metric(cluster, name):
    lines = cluster.http.get("/metrics").text.splitlines()
    text = "\n".join(line for line in lines if line.startswith((name + "{", name + " ")))
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def server_cpu_seconds(cluster):
    [sample] = server_metric(cluster, "process_cpu_seconds_total")
    return sample.value
