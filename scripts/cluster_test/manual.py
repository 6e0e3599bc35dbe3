"""The files that the hosts get. Those that users need too are read from the manual, so that it cannot drift."""

import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
# All are read now, since the namespaces may cover the project's folder.
PAGE = (ROOT / "docs/cluster.md").read_text()
BOOT = (HERE / "boot").read_text()
FENCE_AGENT = (HERE / "fence_namespace").read_text()
PROGRAMS = {path.name: path.read_text() for path in (HERE / "programs").iterdir()}


def file(name: str) -> str:
    """The block whose first line is a comment that begins with this name."""
    [block] = re.findall(rf"^```text\n(# {re.escape(name)}\b.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    return str(block)


def address(host: str) -> str:
    [found] = [words[0] for words in map(str.split, file("hosts").splitlines()[1:]) if host in words[1:]]
    return found
