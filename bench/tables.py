"""Results as Markdown. Every mean is geometric."""

from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean, median

from bench.measure import EFFORTS, Case, Result, Results
from bench.peers import PEERS

CONTESTS = {"max": "Largest error", "rms": "RMS error"}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def entrants(results: Results, among: Sequence[str] = PEERS + EFFORTS) -> list[str]:
    return [who for who in among if any(who in row for row in results.values())]


def gain(row: dict[str, Result], effort: str) -> float | None:
    """The smallest peer's bytes over ours."""
    sizes = [row[peer].size for peer in PEERS if peer in row]
    return min(sizes) / row[effort].size if sizes and effort in row else None


def rate(result: Result | None, way: str) -> float | None:
    """Megabytes of raw data per second; `way` is "encode" or "decode"."""
    seconds = result and getattr(result, f"{way}_seconds")
    return result.raw_size / seconds / 1e6 if result and seconds else None


def subset(results: Results, **wanted: object) -> Results:
    return {c: row for c, row in results.items() if all(getattr(c, k) == v for k, v in wanted.items())}


def by_field(results: Results) -> dict[str, Results]:
    names = dict.fromkeys((case.group, case.field) for case in results)
    return {field: subset(results, group=group, field=field) for group, field in names}


def _cell(values: Iterable[float | None], statistic: Callable = geometric_mean) -> str:
    known = [value for value in values if value]
    return figure(statistic(known)) if known else "–"


def _gain_summary(results: Results) -> str:
    groups = sorted({case.group for case in results})
    groups = groups if len(groups) > 1 else []
    rows = []
    for contest, title in CONTESTS.items():
        cases = subset(results, contest=contest)
        for effort in entrants(cases, EFFORTS):
            gains: dict[Case, float | None] = {case: gain(row, effort) for case, row in cases.items()}
            overall = [_cell(gains.values(), statistic) for statistic in (geometric_mean, median, min)]
            grouped = [_cell(g for case, g in gains.items() if case.group == group) for group in groups]
            over_sz3 = _cell(r["sz3"].size / r[effort].size for r in cases.values() if {"sz3", effort} <= {*r})
            rows.append([title, effort, *overall, *grouped, over_sz3])
    means = [f"Mean, {group}" for group in groups]
    return table(["Bound on", "Effort", "Mean", "Median", "Worst", *means, "Mean over SZ3"], rows)


def _speed_summary(results: Results) -> str:
    def relative(effort: str, peer: str, way: str) -> str:
        pairs = [(rate(row.get(effort), way), rate(row.get(peer), way)) for row in results.values()]
        return _cell(ours / theirs for ours, theirs in pairs if ours and theirs)

    peers = entrants(results, PEERS)
    rows = [
        [effort, *(f"{relative(effort, p, 'encode')} / {relative(effort, p, 'decode')}" for p in peers)]
        for effort in entrants(results, EFFORTS)
    ]
    return table(["Effort", *(f"over {peer}" for peer in peers)], rows)


def _ratios(results: Results) -> str:
    everyone, efforts = entrants(results), entrants(results, EFFORTS)
    rows = [
        [
            case.field,
            f"{case.level:g}",
            *(figure(row[who].raw_size / row[who].size) if who in row else "–" for who in everyone),
            *(_cell([gain(row, effort)]) for effort in efforts),
        ]
        for case, row in results.items()
    ]
    return table(["Field", "Error / range", *everyone, *(f"gain, {effort}" for effort in efforts)], rows)


def _rates(results: Results) -> str:
    def both_ways(cases: Results, who: str) -> str:
        ways = ("encode", "decode")
        return " / ".join(_cell(rate(row.get(who), way) for row in cases.values()) for way in ways)

    everyone = entrants(results)
    rows = [[name, *(both_ways(cases, who) for who in everyone)] for name, cases in by_field(results).items()]
    return table(["Field", *everyone], rows)


def timed_cases(results: Results) -> Results:
    return {case: row for case, row in results.items() if any(r.encode_seconds for r in row.values())}


def summary(results: Results) -> str:
    text = "## Gain: the smallest peer's bytes over ours\n\n" + _gain_summary(results)
    if timed := timed_cases(results):
        text += "\n## Speed relative to each peer, encode / decode\n\n" + _speed_summary(timed)
    return text


def details(results: Results) -> str:
    text = ""
    for contest, title in CONTESTS.items():
        if cases := subset(results, contest=contest):
            text += f"\n## {title}: compression ratios\n\n" + _ratios(cases)
    if timed := timed_cases(results):
        text += "\n## MB/s on one thread, encode / decode\n\n" + _rates(timed)
    return text
