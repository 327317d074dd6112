"""From declarations and the cluster to a plan. Start reading at `planner`."""
