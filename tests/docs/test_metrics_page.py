import re
from pathlib import Path

from exporter.metrics import catalog
from exporter.metrics.reference import reference_page

PAGE = Path(__file__).parents[2] / "docs/metrics.md"


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == reference_page(), "run: .venv/bin/python -m exporter.metrics.reference > docs/metrics.md"


def test_every_gauge_has_one_row_of_two_cells():
    names = re.findall(r"^\| `(\w+)(?:\{[\w,]+\})?` \|[^|]+\|$", reference_page(), re.M)
    assert names == [metric.short_name for metric in catalog.ALL]
