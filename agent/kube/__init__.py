"""The Kubernetes API: requests, watch caches, Events and the Lease."""
