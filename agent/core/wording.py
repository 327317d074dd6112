"""Numbers in sentences."""


def counted(number: int, noun: str) -> str:
    """`1 change`, `0 changes`, `2 classes`, `3 entries`. The noun's plural must be regular."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith(("s", "x", "ch", "sh")):
        return f"{number} {noun}es"
    if noun.endswith("y") and not noun.endswith(("ay", "ey", "oy")):
        return f"{number} {noun[:-1]}ies"
    return f"{number} {noun}s"
