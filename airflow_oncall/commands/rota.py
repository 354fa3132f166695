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
from alerting.rota.schedule import Rota
from alerting.routes import Routes
from exporter.errors import ConfigError
from exporter.printable import printable
from exporter.settings import DAY


def rota(
    config: ConfigFile = None,
    days: Annotated[int, typer.Option(min=1, max=366, help="How many days to look ahead.")] = 28,
) -> None:
    """Show who is on duty, and the coming shifts."""
    settings = load_config(config)
    with closing(Routes(settings)) as routes:
        routes.refresh_rotas(save=False)
    if not routes.rotas:
        raise ConfigError("no rota is set; give rota.file, rota.url or rota.variable")
    for position, keeper in enumerate(routes.rotas.values()):
        if settings.routes:
            users = ", ".join(route.label for route in routes if route.rota is keeper)
            print("\n" * bool(position) + f"For {users}:")
        if keeper.rota:
            _print_duties(keeper.rota, days)
    broken = (each for each in routes.rotas.values() if each.error)
    if faults := [f"{each.error}{'; the last good rota, above, is in use' if each.rota else ''}" for each in broken]:
        raise ConfigError("; ".join(faults))
    for keeper, chat in routes.rotas_in_channels():
        chat.check_handles(person.handle for person in (keeper.rota.people() if keeper.rota else ()))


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
    on_duty, backup = duties[0].person, rota.backup(now)
    people = f"On duty: {on_duty.name if on_duty else 'nobody'}." + (f" Backup: {backup.name}." if backup else "")
    console.print(f"{people} Times are in {rota.timezone}.\n")
    console.print(table)

    left_out = [
        f"{clock(each.start)}  {each.title!r}: {each.reason}" for each in rota.left_out(now, now + days * DAY)
    ] + rota.unreadable_events(now)
    if left_out:
        console.print("\nEvents that were left out:", *map(printable, left_out), sep="\n  ", soft_wrap=True)
