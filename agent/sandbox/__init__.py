"""A local control plane and an example broker, for the demo, tests and benchmarks."""
