"""`python -m tests.simulation`: plays seeded nights on every core, and counts what happened in them."""

import argparse
import gc
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from multiprocessing import Pool

from tests.simulation.night import Night
from tests.simulation.receivers import ReceiverNight
from tests.simulation.story import story_of

STORIES_SHOWN = 3


def prepare_a_process():
    """Ctrl-C is for the main process, which then prints the counts so far."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(100_000)


def play(night, seed):
    """Returns the night's counts, and a story for its first violation of each kind."""
    began = time.process_time()
    result = night(seed).play()
    result.counts["CPU seconds"] = time.process_time() - began
    first = {violation.kind: violation for violation in reversed(result.violations)}
    return result.counts, [(seed, each, story_of(result, each)) for each in reversed(first.values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="play these nights, and no others")
    parser.add_argument("--nights", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--receivers", action="store_true", help="with PagerDuty and a webhook")
    parser.add_argument("--processes", type=int, help="default: one for each core")
    parser.add_argument("--stories", type=int, default=STORIES_SHOWN, help="how many violations to show in full")
    options = parser.parse_args()
    seeds = options.seeds or range(options.first, options.first + options.nights)

    began, counts, failed = time.monotonic(), Counter(), []
    with Pool(options.processes, initializer=prepare_a_process) as pool, suppress(KeyboardInterrupt):
        for night_counts, stories in pool.imap(partial(play, ReceiverNight if options.receivers else Night), seeds):
            counts.update(night_counts)
            for seed, violation, story in stories:
                failed.append(seed)
                shown = story if len(failed) <= options.stories else f"Seed {seed}: {violation.kind}: {violation.text}"
                print(shown, flush=True)
            if counts["nights"] % 25 == 0:
                print(f"… {counts['nights']} of {len(seeds)} nights", file=sys.stderr, flush=True)
    for event, number in sorted(counts.items(), key=lambda each: each[0].lower()):
        print(f"{round(number):>9,}  {event}")
    print(f"\n{counts['pages'] / max(counts['faults'], 1):.2f} pages per fault")
    print(f"{len(set(failed))} of {counts['nights']} nights failed, in {time.monotonic() - began:.0f} s")
    return bool(failed) or counts["nights"] < len(seeds)


if __name__ == "__main__":
    sys.exit(main())
