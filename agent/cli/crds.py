"""`brokersync crds`."""

import json
import sys


def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`."""
    import yaml

    from agent.files.shipped import custom_resource_definitions

    # Through JSON, so that shared parts are written out and not as YAML aliases.
    definitions = json.loads(json.dumps(custom_resource_definitions()))
    yaml.dump_all(definitions, sys.stdout, yaml.CSafeDumper, sort_keys=False, width=100)
