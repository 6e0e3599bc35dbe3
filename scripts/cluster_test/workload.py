"""Users who lock and book while hosts fail. What they were told is kept, and then compared with what is there."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .checks import require, same, wait_until
from .postgres import Postgres
from .system import FrontEnd, Machine

# So that the table has room for the longest wait of a test.
PAUSE_S = 0.05


class Workload:
    def __init__(self, machines: list[Machine]) -> None:
        self.locks: list[tuple[str, str]] = []
        self.seats: list[tuple[int, str]] = []
        # By user: the acknowledged steps, and the longest time that one took.
        self.steps: Counter[str] = Counter()
        self.longest_s: dict[str, float] = {}
        self.ended = threading.Event()
        FrontEnd(machines[0], "setup", on=machines[0].name).say("call seats_setup")
        kinds = [("locker", self.lock), ("booker", self.book), ("rival", self.book)]
        # They stay logged on, and so keep their locks.
        self.users = [(FrontEnd(m, f"{kind}_{m.name}", on=m.name), step) for m in machines for kind, step in kinds]
        pool = ThreadPoolExecutor(len(self.users))
        self.threads = [pool.submit(self.repeat, user, step) for user, step in self.users]
        self.await_progress()

    def lock(self, user: FrontEnd) -> bool:
        argument = f"{user.user}-{self.steps[user.user]}"
        user.say(f"enqueue E ORDERS {argument}")
        self.locks.append((argument, user.user.upper()))
        time.sleep(PAUSE_S)
        return True

    def book(self, user: FrontEnd) -> bool:
        answer = user.say("call book_seat", None)
        if answer["result"] == "foreign_lock":
            return False
        require(answer["result"] == "ok", "a booking only waits for a failover", answer)
        self.seats.append((answer["value"]["seat"], user.user.upper()))
        return True

    def repeat(self, user: FrontEnd, step: Callable[[FrontEnd], bool]) -> None:
        while not self.ended.wait(PAUSE_S):
            began = time.monotonic()
            self.steps[user.user] += step(user)
            self.longest_s[user.user] = max(self.longest_s.get(user.user, 0), time.monotonic() - began)

    def await_progress(self) -> float:
        """Until each user has had several more steps acknowledged. Gives the longest wait since the last time."""

        def has_progressed(before: Counter[str]) -> bool:
            stopped = any(thread.done() for thread in self.threads)
            return stopped or all(self.steps[user.user] >= before[user.user] + 3 for user, _ in self.users)

        wait_until("all users get on", partial(has_progressed, self.steps.copy()))
        for thread in self.threads:
            if thread.done():
                thread.result()
        longest, self.longest_s = max(self.longest_s.values()), {}
        return longest

    def finish(self, machine: Machine, database: Postgres) -> str:
        self.ended.set()
        for thread in self.threads:
            thread.result()
        wait_until("all updates have run", lambda: not machine.rows("updates", "id"))
        wait_until("the updates have released their locks", lambda: "SEATS" not in machine.rows("locks", "name"))
        held = [(argument, user) for argument, user in machine.rows("locks", "argument", "user") if user != "ALICE"]
        same(sorted(set(self.locks) - set(held)), [], "the acknowledged locks that are lost")
        same(len(held), len(self.locks), "the number of locks")
        same(set(machine.rows("locks --name ORDERS", "update_count")), {1}, "how often each request has counted")
        sold = [
            (int(seat), user)
            for seat, user in database.query("SELECT seat, passenger FROM enqlab_lab.tickets ORDER BY seat")
        ]
        same([seat for seat, count in Counter(seat for seat, _ in sold).items() if count > 1], [], "seats sold twice")
        same(sorted(set(self.seats) - set(sold)), [], "the acknowledged commits that are lost")
        same([seat for seat, _ in sold], list(range(1, len(self.seats) + 1)), "the seats in the database")
        same(machine.ask("locks verify")["faults"], [], "the table's faults")
        return f"all {len(held)} acknowledged locks and {len(sold)} commits are there, and no seat is sold twice"
