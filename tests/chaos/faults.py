"""The faults, and a seeded schedule of them.

A fault is a generator, given the stage and its victim's name. It harms, yields, and then mends. It
may return fields for its record.
"""

import contextlib
import errno
import random
import signal
import time
from dataclasses import dataclass

from harness import wait_until
from harness.processes import send
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError
from stage import MOUNTS, NODES, PATIENCE, SERVERS, release_of

# A command may be refused while the cluster gets over the fault before.
SHIPMENT_TRIES = 5


def kill(stage, victim, _dice):
    """The stage starts whatever does not run."""
    stage.daemons[victim].kill()
    yield


def kill_ensemble(stage, _victim, _dice):
    for name in SERVERS:
        stage.daemons[name].kill()
    yield


def freeze(stage, victim, _dice):
    stage.daemons[victim].freeze()
    yield
    stage.daemons[victim].thaw()


def kill_worker(stage, victim, dice):
    """A worker's process, or its keeper."""
    node = stage.daemons[victim]
    if pids := node.worker_pids() + node.keeper_pids():
        send(dice.choice(pids), signal.SIGKILL)
    yield


def strand_workers(stage, victim, dice):
    """Neither their supervisor nor their keepers can stop them."""
    node = stage.daemons[victim]
    node.freeze()
    keepers = node.keeper_pids()
    for pid in keepers:
        send(pid, dice.choice([signal.SIGKILL, signal.SIGSTOP]))
    yield
    for pid in keepers:
        send(pid, signal.SIGCONT)
    node.thaw()


def _partition(stage, side):
    rest = stage.network.others(side)
    mends = stage.network.drop(side, rest), stage.network.drop(rest, side)
    yield
    for mend in mends:
        mend()


def isolate(stage, victim, _dice):
    yield from _partition(stage, [victim])


def split(stage, victim, dice):
    """Each side has a server, and the victim's has no quorum."""
    yield from _partition(stage, [victim, *dice.sample(MOUNTS + NODES, 3)])


def deafen(stage, victim, _dice):
    """Its commits arrive, and their replies do not."""
    mend = stage.network.drop(SERVERS, [victim])
    yield
    mend()


def depose(stage, victim, dice):
    """Deletes `leader` behind its back, and mends the network while its session still lives.

    A leader that has lost its session can send nothing. This one's commit waits in TCP, and arrives
    after its successor's: only the fence stops it.
    """
    partition = isolate(stage, victim, dice)
    next(partition)
    with contextlib.suppress(KazooException, KazooTimeoutError):
        stage.client.delete_async(f"{stage.cluster.root}/elected").get(timeout=1)
    yield
    next(partition, None)


def _ship_until_caught(stage, mount, topology, method):
    """Returns the request that the store holds half way, and its command's tag and writer."""
    catch = stage.store.catch(method, topology)
    for _ in range(SHIPMENT_TRIES):
        tag, writer = stage.ship(mount, topology)
        wait_until(lambda: catch.done() or writer.poll() is not None, timeout=PATIENCE)
        if catch.done() or _is_current(stage, mount, topology, tag):
            return catch.result(PATIENCE), tag, writer
    raise AssertionError(f"{mount} takes no command that ships {topology}")


def _is_current(stage, mount, topology, tag):
    with contextlib.suppress(FileNotFoundError):
        return release_of(stage.daemons[mount].read(f"topologies/{topology}/spec")) == tag
    return False


def _strike(stage, request, tag):
    struck = time.monotonic()
    stage.daemons[request["host"]].kill()
    return {"victim": request["host"], "object": request["object"], "command": tag,
            "struck": struck}


def _await_deployment(stage, mount, topology):
    try:
        stage.daemons[mount].wait(topology, "deployed", PATIENCE)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "deployed"


def kill_uploading_mount(stage, victim, _dice):
    """Then it sends the command again. The writers leave its topology alone."""
    request, tag, writer = _ship_until_caught(stage, victim, "elk", "PUT")
    record = _strike(stage, request, tag)
    yield
    writer.wait(PATIENCE)
    stage.recover()
    retry, writer = stage.ship(victim, "elk")
    writer.wait(PATIENCE)
    is_taken = _is_current(stage, victim, "elk", retry)
    return {**record, "outcome": _await_deployment(stage, victim, "elk") if is_taken else "refusal"}


def kill_fetching_supervisor(stage, _victim, dice):
    """The victim is whichever fetches first. The rollout must then end with no help."""
    mount = dice.choice(MOUNTS)
    request, tag, writer = _ship_until_caught(stage, mount, "fox", "GET")
    record = _strike(stage, request, tag)
    yield
    writer.wait(PATIENCE)
    stage.recover()
    return {**record, "outcome": _await_deployment(stage, mount, "fox")}


@dataclass(frozen=True)
class Kind:
    name: str
    harm: object
    victims: list
    alone: bool = False
    one_deck_in: int = 1
    leader_share: float = 0.6
    # On both sides of the session, heartbeat and command timeouts.
    seconds: tuple = (0.3, 3)

    @property
    def ends_mounts(self):
        return self.victims is MOUNTS and self.harm in (kill, kill_uploading_mount)


DEPOSE = Kind("depose-leader", depose, MOUNTS, alone=True, leader_share=1, seconds=(0.3, 0.5))
KINDS = [
    Kind("kill-server", kill, SERVERS),
    Kind("freeze-server", freeze, SERVERS),
    Kind("isolate-server", isolate, SERVERS),
    # Rare, since nothing else happens while three JVMs start.
    Kind("kill-ensemble", kill_ensemble, SERVERS, alone=True, one_deck_in=5),
    Kind("split", split, SERVERS, alone=True),
    Kind("kill-mount", kill, MOUNTS),
    Kind("freeze-mount", freeze, MOUNTS),
    Kind("isolate-mount", isolate, MOUNTS),
    Kind("deafen-mount", deafen, MOUNTS),
    DEPOSE,
    Kind("kill-supervisor", kill, NODES),
    Kind("freeze-supervisor", freeze, NODES),
    Kind("isolate-supervisor", isolate, NODES),
    Kind("kill-worker", kill_worker, NODES),
    Kind("kill-uploading-mount", kill_uploading_mount, MOUNTS, alone=True),
    Kind("kill-fetching-supervisor", kill_fetching_supervisor, NODES, alone=True),
]


def _mend(harm):
    """Returns what the fault adds to its record."""
    try:
        next(harm)
    except StopIteration as end:
        return end.value or {}


@dataclass
class Round:
    """Faults that strike together, each a different kind of host."""

    kinds: list
    seconds: float
    dice: random.Random

    def _choose_victim(self, stage, kind):
        anyone, aims_high = self.dice.choice(kind.victims), self.dice.random() < kind.leader_share
        return (aims_high and stage.leader_of(kind.victims)) or anyone

    def play(self, stage):
        """Harms, waits and mends. Yields a record of each fault."""
        victims = [self._choose_victim(stage, kind) for kind in self.kinds]
        began = time.monotonic()
        harms = [kind.harm(stage, victim, self.dice) for kind, victim in zip(self.kinds, victims)]
        for harm in harms:
            next(harm)
        time.sleep(self.seconds)
        for kind, victim, harm in zip(self.kinds, victims, harms):
            yield {"kind": kind.name, "victim": victim, "began": began, "seconds": self.seconds,
                   **_mend(harm)}


def _can_join(kinds, kind):
    return not any(other.alone or kind.alone or other.victims is kind.victims for other in kinds)


def schedule(seed, count, kinds):
    """Deals from shuffled decks, so that even a short run has every kind."""
    dice = random.Random(seed)
    deck = []
    for number in range(count):
        cards = [kind for kind in kinds if number % kind.one_deck_in == 0]
        deck += dice.sample(cards, len(cards))
    rounds = []
    for kind in deck[:count]:
        if rounds and _can_join(rounds[-1].kinds, kind) and dice.random() < 0.7:
            rounds[-1].kinds.append(kind)
        else:
            rounds.append(Round([kind], dice.uniform(*kind.seconds), random.Random(dice.random())))
    return rounds
