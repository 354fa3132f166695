import gzip

import pytest

from benchmarks.baselines.__main__ import main
from benchmarks.baselines.histories import HistoryError, read_histories

HEADER = "job,start,seconds,state\n"
ROWS = "".join(f"load,2026-03-{day:02}T03:00:00Z,{1800 if day <= 15 else 3300},success\n" for day in range(1, 26))


def written(tmp_path, data, name="runs.csv"):
    path = tmp_path / name
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def test_a_history_with_one_step(tmp_path, capsys):
    main(written(tmp_path, HEADER + ROWS))
    printed = capsys.readouterr().out
    # 20 runs have a baseline. The first of the step is flagged, and the step is told once.
    assert "| **jobs of 15 min or more** | 20 | 5.00% | 100.0% | 100.0% | 1 |" in printed
    assert "| at the limit | 1 | 100% | 100% |" in printed


def test_a_file_as_a_spreadsheet_saves_it_reads_the_same(tmp_path):
    def runs(path):
        return [(run.started, run.ended, run.state) for run in read_histories(path)["load"]]

    rows = ROWS.replace("T03:00:00Z", " 03:00").replace("success", " Success")
    saved = f"\ufeff{HEADER.title()},,,\n{rows}\n".replace("\n", "\r\n")
    assert runs(written(tmp_path, gzip.compress(saved.encode()), "runs.CSV.GZ")) == runs(
        written(tmp_path, HEADER + ROWS)
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no column job, start, seconds, state"),
        (HEADER.replace(",", ";"), "split by commas"),
        (HEADER + "load,03/04/2026,60,success", "line 2: .*03/04/2026"),
        (HEADER + "load,2026-03-04,nan,success", "line 2: nan is no duration"),
        (HEADER + "load,2026-03-04,60,ok", "line 2: the state is 'ok'"),
        (HEADER + "load,2026-03-04", "line 2: it has 2 cells, not 4"),
        (HEADER.encode("utf-16"), "as CSV in UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, data, message):
    with pytest.raises(HistoryError, match=message):
        read_histories(written(tmp_path, data))
