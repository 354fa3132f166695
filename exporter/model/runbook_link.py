"""Finds the link to a team's runbook in a DAG's `doc_md` or `owner_links`."""

import re
from collections.abc import Iterator, Mapping

from exporter.masking import mask_secrets

_RUNBOOK = re.compile(r"run[ _-]?book|play[ _-]?book|on[ _-]?call|troubleshoot", re.IGNORECASE)
_WEB_ADDRESS = re.compile(r"https?://(?:[^\s<>\"'`()\[\]]|\([^\s()]*\))+", re.IGNORECASE)
_LONGEST_ADDRESS = 500
_LONGEST_LINE = 2000


def find_runbook(doc_md: object, owner_links: object) -> str:
    """Returns the URL of a DAG's runbook, or "" if there is none.

    The first link whose label or URL has a word such as "runbook" or "on-call" is chosen. If there is no such link, the
    first of `owner_links` is.
    """
    owners = owner_links.items() if isinstance(owner_links, Mapping) else ()
    of_owners = [(str(owner), url) for owner, link in owners for url in _addresses(str(link))]
    in_docs = _labelled_links(doc_md) if isinstance(doc_md, str) else ()
    named = (url for label, url in (*in_docs, *of_owners) if _RUNBOOK.search(f"{label} {url}"))
    return next(named, of_owners[0][1] if of_owners else "")


def _labelled_links(markdown: str) -> Iterator[tuple[str, str]]:
    """Yields each link in the Markdown as (label, URL).

    The label is the heading above the link, followed by the words before the link on its line.
    """
    heading = ""
    for line in markdown.splitlines():
        rest = line.strip()[:_LONGEST_LINE]
        heading = rest if rest.startswith("#") else heading
        for url in _addresses(rest):
            words, _, rest = rest.partition(url)
            yield f"{heading} {words}", url


def _addresses(text: str) -> list[str]:
    """Returns the URLs in a text. A URL that holds a login or a token is left out, since links are posted in chat."""
    found = (url.rstrip(".,;:*") for url in _WEB_ADDRESS.findall(text))
    short = (url for url in found if len(url) <= _LONGEST_ADDRESS)
    return [url for url in short if "@" not in url.split("/")[2] and mask_secrets(url) == url]
