"""The races, as the Markdown tables of docs/performance.md."""

import statistics

from tools.bench.libraries import title
from tools.bench.race import duration


def markdown(head, rows, text_columns=1):
    """The columns after the first `text_columns` hold figures, and are aligned to the right."""
    rule = ["---" if i < text_columns else "--:" for i in range(len(head))]
    return "\n".join([f"| {' | '.join(head)} |", f"|{'|'.join(rule)}|", *(f"| {' | '.join(row)} |" for row in rows)])


def _label(workload):
    precision = "" if workload.dtype == "float64" else f", in {workload.dtype}"
    return f"`{workload.name}`: {workload.summary}{precision}"


def _ratio(number):
    return f"{number:.2f}" if number < 10 else f"{number:.0f}"


def against_peers(workloads, referee, scale):
    rows, speed_ups = [], {}
    for workload in workloads:
        entrants = referee.peers_of(workload.name)
        peers = referee.race(workload.name, ["staticad", *entrants], scale)
        ours = peers.pop("staticad", None)
        own_call, own_first = (duration(ours.call), duration(ours.first)) if ours else ("failed", "")
        fastest = peer_call = peer_first = speed_up = ""
        if peers:
            winner = min(peers, key=lambda peer: peers[peer].call)
            fastest, peer_call = title(winner), duration(peers[winner].call)
            peer_first = duration(min(timing.first for timing in peers.values()))
        if len(peers) < len(entrants):  # The one that failed might have been the fastest.
            speed_up = "see below"
        elif ours and peers:
            speed_ups[workload] = peers[winner].call / ours.call
            speed_up = _ratio(speed_ups[workload])
        rows.append([_label(workload), own_call, fastest, peer_call, speed_up, own_first, peer_first])
    head = ["Workload", "staticad", "Fastest peer", "Its time", "Speed-up", "First call", "Peers' shortest first call"]
    return "\n\n".join([markdown(head, rows), *_means(speed_ups, len(workloads))])


def _means(speed_ups, raced):
    if not speed_ups:
        return
    groups = {}
    for workload, speed_up in speed_ups.items():
        groups.setdefault(workload.group, []).append(speed_up)
    by_group = ", ".join(f"{group} {_ratio(statistics.geometric_mean(found))}" for group, found in groups.items())
    mean = _ratio(statistics.geometric_mean(speed_ups.values()))
    yield f"Geometric mean of the speed-ups, over {len(speed_ups)} of {raced} workloads: {mean} ({by_group})."


def at_larger_size(workloads, referee, scale, times):
    rows = []
    for workload in workloads:
        if workload.size is not None:
            runs = [referee.race(workload.name, ["staticad"], scale * factor) for factor in (1, times)]
            small, large = (run.get("staticad") for run in runs)
            cells = [duration(timing.call) if timing else "failed" for timing in (small, large)]
            rows.append([_label(workload), *cells, f"{large.call / small.call:.1f}" if small and large else ""])
    table = markdown(["Workload", "staticad", f"At {times:g} times the size", "Ratio"], rows)
    fixed = ", ".join(f"`{workload.name}`" for workload in workloads if workload.size is None)
    return f"{table}\n\nOf fixed size, so left out: {fixed}." if fixed else table
