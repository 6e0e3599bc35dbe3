"""How a scenario asserts, waits and reports."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
PATIENCE_S = 90.0
BEGAN = time.monotonic()


class Failed(Exception):
    pass


def say(text: str) -> None:
    print(f"{time.monotonic() - BEGAN:6.1f} s  {text}", flush=True)


def require(holds: object, what: str, seen: object = "") -> None:
    if not holds:
        raise Failed(f"it is not so that {what}\n{seen}")


def same(seen: object, expected: object, what: str) -> None:
    if seen != expected:
        raise Failed(f"{what}: expected {expected}, but saw {seen}")


def contains(text: object, part: str) -> None:
    require(part in str(text), f"this says `{part}`:", text)


def wait_until(what: str, look: Callable[[], T | None], pause_s: float = 0.2) -> T:
    """Gives the first true value. A look that fails is repeated too."""
    deadline, last = time.monotonic() + PATIENCE_S, ""
    while time.monotonic() < deadline:
        try:
            if found := look():
                return found
        except Failed as failure:
            last = f"; at last: {failure}"
        time.sleep(pause_s)
    raise Failed(f"waited in vain until {what}{last}")
