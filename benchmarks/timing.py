"""Timing several things side by side."""

import time


def best_times(jobs, *, rounds=3, seconds=0.5):
    """The best time of each job. They take turns, so that a slow spell of the machine falls on all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for job in jobs.values():
        job()
    for _ in range(rounds):
        for name, job in jobs.items():
            until = time.perf_counter() + seconds
            while (start := time.perf_counter()) < until:
                job()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def row(*cells):
    print("|", " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*titles):
    row(*titles)
    print("|---" * len(titles) + "|")
