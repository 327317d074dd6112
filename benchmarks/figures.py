"""How the rows word what they have measured."""

import statistics


def spread(values, unit="s", digits=2):
    span = f"{min(values):.{digits}f} to {max(values):.{digits}f}"
    return f"{statistics.median(values):.{digits}f} {unit} (median of {len(values)}, {span})"


def per_pair(cost, count):
    server, allocations, idle = (each / count for each in cost.usage)
    return (
        f"{cost.seconds:.1f} s; a pair takes {1000 * server:.1f} ms and {allocations:,.0f}"
        f" allocations of the API server, and leaves cores idle for {1000 * idle:.1f} ms"
    )
