"""Measures the masking of secrets: `python -m benchmarks.masking [FOLDER]`.

It prints how many random tokens are masked, how many harmless names are masked by mistake, and the worst CPU time. The
harmless names and paths come from the Python files in FOLDER, such as Airflow's source.
"""

import random
import re
import string
import sys
import time
from pathlib import Path

from exporter.masking import mask_secrets

BASE62 = string.ascii_letters + string.digits
ALPHABETS = {"base62": BASE62, "base64": BASE62 + "+/", "base64url": BASE62 + "-_", "base36": BASE62[:26] + BASE62[52:]}
HOSTILE = ("a", "aB3", "aB3/", "://a:", "password ", "token_", "mysql -p", "curl -u ", "value='", "('a", "airflow ")
SAMPLES = 2000


def main() -> None:
    generator = random.Random(1)
    for name, alphabet in ALPHABETS.items():
        for length in (24, 32, 40, 64):
            tokens = ["".join(generator.choices(alphabet, k=length)) for _ in range(SAMPLES)]
            masked = sum(mask_secrets(token) == "***" for token in tokens)
            print(f"{name}, {length} characters, no label: {masked / SAMPLES:.1%} masked whole")
    for folder in sys.argv[1:]:
        sources = (path.read_text(errors="replace") for path in Path(folder).rglob("*.py"))
        names = {name for source in sources for name in re.findall(r"[\w/-]{20,}", source)}
        spoilt = sorted(name for name in names if mask_secrets(name) != name)
        print(f"{len(spoilt)} of {len(names)} long names and paths masked:", *spoilt[:30])
    for size in (250_000, 500_000):
        seconds, piece = max((_seconds(piece * (size // len(piece))), piece) for piece in HOSTILE)
        print(f"{size // 1000} kB of hostile text: {seconds:.2f} s of CPU at worst, for {piece!r}")


def _seconds(text: str) -> float:
    start = time.process_time()
    mask_secrets(text, ["airflow"])
    return time.process_time() - start


if __name__ == "__main__":
    main()
