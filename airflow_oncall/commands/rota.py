import math
import time
from contextlib import closing
from datetime import datetime
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import load_config
from alerting.rota.keeper import RotaKeeper
from alerting.rota.schedule import Rota
from exporter.errors import ConfigError
from exporter.settings import DAY


def rota(
    config: ConfigFile = None,
    days: Annotated[int, typer.Option(min=1, max=366, help="How many days to look ahead.")] = 28,
) -> None:
    """Show who is on duty, and the coming shifts."""
    settings = load_config(config)
    if settings.rota is None:
        raise ConfigError("no rota is set; give rota.file, rota.url or rota.variable")
    with closing(RotaKeeper(settings.rota, settings.airflow, settings.timezone, settings.state_dir)) as keeper:
        keeper.refresh(save=False)
    if keeper.rota:
        _print_duties(keeper.rota, days)
    if keeper.error:
        raise ConfigError(keeper.error + ("; the last good rota, above, is in use" if keeper.rota else ""))
    if keeper.rota and settings.chat:
        settings.chat.check_handles(person.handle for person in keeper.rota.people())


def _print_duties(rota: Rota, days: int) -> None:
    def clock(moment: float) -> str:
        return (
            "further notice"
            if moment == math.inf
            else f"{datetime.fromtimestamp(moment, rota.timezone):%a %Y-%m-%d %H:%M}"
        )

    now = time.time()
    duties = rota.duties(now, now + days * DAY)
    table = Table("From", "Until", "Who", "Handle", "By", box=None, pad_edge=False)
    for start, end, person, source in duties:
        table.add_row("now" if start == now else clock(start), clock(end), *(person or ("nobody", "")), source)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(
        f"On duty: {duties[0].person.name if duties[0].person else 'nobody'}. Times are in {rota.timezone}.\n"
    )
    console.print(table)
