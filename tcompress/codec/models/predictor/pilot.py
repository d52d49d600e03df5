"""Where a pilot pass takes the examples that a model is fitted on."""

Band = tuple[int, int, int]  # of steps: the first, the first to take examples from, and the end


def bands(steps: int, warm_up: int, cover: float) -> tuple[float, list[Band]]:
    """Spread bands over about the share `cover` of a sweep's steps. Return also the share that gives examples.

    Each band begins with `warm_up` steps, in which its cells get their neighbours.
    """
    count = min(int(cover * steps / (2.5 * warm_up)), 16)
    if count < 2 or cover > 0.7:
        return 1.0, [(0, 0, steps)]
    length = int(cover * steps / count)
    starts = ((steps - length) * (2 * band + 1) // (2 * count) for band in range(count))
    return cover * (1 - warm_up / length), [(start, start + warm_up, start + length) for start in starts]
