"""A figure beside its target, as two cells of a table."""


def at_least(value: float, target: float, style: str = ".2f") -> tuple[str, str]:
    return f"{value:{style}}", f"≥ {target:,}: {'met' if value >= target else '**missed**'}"


def at_most(value: float, target: float, style: str = ".2f") -> tuple[str, str]:
    return f"{value:{style}}", f"≤ {target:,}: {'met' if value <= target else '**missed**'}"
