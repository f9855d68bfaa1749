"""Race staticad against whichever of JAX, CasADi and PyTorch are installed, and print the tables of the docs.

Each contender runs in a process of its own with empty caches, and its results must agree with staticad's. A time is
the median call, and a first call includes building and compiling. The tables go to standard output; progress and the
contenders' errors go to standard error. The exit status is 1 if anything failed or disagreed.

    pip install jax folx asdex diffrax casadi torch    # CasADi's generated code and compiled PyTorch need cc and c++.
"""

import argparse
import importlib.metadata
import os
import platform

from tools.bench import libraries, parts, tables
from tools.bench.race import Referee
from tools.bench.workloads import GROUPS, WORKLOADS


def positive(kind):
    def number(text):
        if not 0 < kind(text) < float("inf"):
            raise argparse.ArgumentTypeError("must be more than 0")
        return kind(text)

    return number


def parse(argv):
    listing = [f"{group}: {' '.join(w.name for w in members)}" for group, members in GROUPS.items()]
    parser = argparse.ArgumentParser(
        prog="python -m tools.bench",
        description=__doc__,
        epilog="\n\n".join([*listing, f"parts: {' '.join(parts.PARTS)}"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="groups, workloads or parts, as listed below; by default all")
    parser.add_argument("--peers", nargs="*", default=list(libraries.PEERS), choices=list(libraries.PEERS))
    parser.add_argument("--rounds", type=positive(int), default=1, help="repeat, and keep each contender's best")
    parser.add_argument("--times", type=positive(float), help="no race: staticad at this many times each size")
    parser.add_argument("--scale", type=positive(float), default=1, help="multiply the sizes by this, for a trial")
    parser.add_argument("--seconds", type=float, default=0.7, help="how long to time each contender")
    parser.add_argument("--timeout", type=positive(float), default=900, help="the seconds that one process may take")
    options = parser.parse_args(argv)
    choices = {name: [workload] for name, workload in WORKLOADS.items() if workload.group} | GROUPS
    options.workloads, options.parts = {}, {}  # Dictionaries, to drop what is named twice.
    for name in options.names or (GROUPS if options.times else [*GROUPS, "parts"]):
        if name in choices:
            options.workloads.update(dict.fromkeys(choices[name]))
        elif name == "parts" or name in parts.PARTS:
            options.parts.update(dict.fromkeys(parts.PARTS if name == "parts" else [name]))
        else:
            parser.error(f"{name!r} is no group, workload or part; --help lists them")
    return options


def setting(options):
    peers = [peer for peer in options.peers if not libraries.lacking(peer) and not options.times]
    versions = [f"{libraries.title(peer)} {importlib.metadata.version(peer)}" for peer in peers]
    facts = [f"{os.cpu_count()} cores of {platform.machine()}", f"Python {platform.python_version()}", *versions]
    facts.append(f"best of {options.rounds}")
    if options.scale != 1:
        facts.append(f"at {options.scale:g} times the sizes that are named")
    return f"{', '.join(facts)}."


def main(argv=None):
    options = parse(argv)
    referee = Referee(options.peers, options.rounds, options.seconds, options.timeout)
    print(setting(options), flush=True)
    if options.workloads and options.times:
        print(f"\n{tables.at_larger_size(options.workloads, referee, options.scale, options.times)}", flush=True)
    elif options.workloads:
        print(f"\n{tables.against_peers(options.workloads, referee, options.scale)}", flush=True)
    if options.parts:
        rows = parts.rows(options.parts, referee, options.scale)
        print(f"\n{tables.markdown(['Part', 'Figure'], rows, text_columns=2)}")
    if referee.absent:
        print(f"\nNot installed, so left out: {', '.join(sorted(referee.absent))}.")
    if referee.faults:
        print("\nFailures:\n", *(f"- {fault}" for fault in referee.faults), sep="\n")
    return int(bool(referee.faults))
