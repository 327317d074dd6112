"""brokersync: a GitOps sync agent for Open Service Brokers. There is no importable API."""
