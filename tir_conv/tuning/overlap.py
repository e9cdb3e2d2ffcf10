"""How the times of resources that work side by side add up."""

UNHIDDEN = 0.15  # the share of the other resources' time that the busiest one does not hide


def overlap(*times: float) -> float:
    return max(times) + UNHIDDEN * (sum(times) - max(times))
