"""`make bench-ike`, as root: the time to the first packet, to recover, and for many tunnels."""

import contextlib
import os
import re
import signal
import statistics
import tempfile
import time
from pathlib import Path

from support import ike
from support.netns import Lab, wait_until
from support.sites import EAST_HOST, TwoSites

ROUNDS = 20
TUNNELS = 1000


@contextlib.contextmanager
def two_sites(**options):
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            yield TwoSites(lab, **options)
        finally:
            with contextlib.redirect_stdout(None):
                lab.close()


def first_packet_ms(sites):
    """The round trip of a ping that finds no IKE SA."""
    output = sites.west_host.run(f"ping -n -c 1 -W 5 {EAST_HOST[4]}")
    for command in "down", "up":
        sites.east.ask(command, name="branch")
    ike.wait_for_state(sites.west, up=False)
    time.sleep(0.3)  # a tunnel asks for an SA at most every 250 ms
    return float(re.search(r"time=(\S+)", output)[1])


def measure_first_packet():
    with two_sites() as sites:
        sites.join(ike.ike_tunnel()).east.config["tunnels"][0]["remote"] = "any"
        ike.start(sites)
        times = [first_packet_ms(sites) for _ in range(ROUNDS)]
    print(
        f"first ping's round trip: median {statistics.median(times):.1f} ms,"
        f" worst of {ROUNDS} {max(times):.1f} ms"
    )


def cut_link(sites, seconds):
    with ike.cut(sites):
        time.sleep(seconds)


def crash(gateway):
    gateway.kill()
    gateway.launch()


def measure_recovery():
    """The west sends five pings a second to a hub, which cannot call."""
    causes = {
        "a cut of 5 s": lambda sites: cut_link(sites, 5),
        "a cut of 30 s": lambda sites: cut_link(sites, 30),
        "the peer's crash": lambda sites: crash(sites.east),
        "our crash": lambda sites: crash(sites.west),
        "charon's death": lambda sites: os.kill(ike.charon_pids(sites.west)[-1], signal.SIGKILL),
    }
    with two_sites(router=True) as sites:
        sites.join(ike.ike_tunnel()).east.config["tunnels"][0]["remote"] = "any"
        ike.wait_for_answer(ike.start(sites))
        pings = sites.west_host.start(f"ping -n -D -i 0.2 -w 300 {EAST_HOST[4]}")
        for name, cause in causes.items():
            time.sleep(3)
            cause(sites)
            ended = time.time()

            def answers(since=ended):
                times = re.findall(r"\[(\S+)\] \d+ bytes", pings.log)
                return [float(each) for each in times if float(each) > since]

            print(f"traffic again after {name}: {wait_until(answers, name)[0] - ended:.1f} s")


def charon_cpu_seconds(gateway):
    stat = Path(f"/proc/{ike.charon_pids(gateway)[-1]}/stat").read_text()
    return sum(map(int, stat.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def measure_many_tunnels():
    with two_sites() as sites:
        west, east = ike.many_tunnels(sites, TUNNELS, "always").gateways
        ike.wait_for_charon(east.launch())
        before = charon_cpu_seconds(east)
        tunnels, west.config["tunnels"] = west.config["tunnels"], []
        west.launch().config["tunnels"] = tunnels
        path = str(west.write())
        began = time.monotonic()
        west.ask("reload", path=path)
        wait_until(lambda: west.process.log.count('" is up') >= TUNNELS, "every tunnel", 300)
        took = time.monotonic() - began
        assert ike.count_up(west) == ike.count_up(east) == TUNNELS
        used = [charon_cpu_seconds(gateway) for gateway in (west, east)]
    print(
        f"{TUNNELS} tunnels, each with its own IKE SA: {took:.1f} s;"
        f" charon's CPU time: {used[0]:.1f} s calling, {used[1] - before:.1f} s answering"
    )


if __name__ == "__main__":
    measure_first_packet()
    measure_recovery()
    measure_many_tunnels()
