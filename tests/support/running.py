"""A running gateway whose ports have no address: on DPDK's virtual devices, or on veth pairs."""

import contextlib
import json
import signal
import socket
import urllib.request
from pathlib import Path

from esplane.toolkit import control
from support import pcap
from support.config import Tunnel, write_config
from support.gateway import check_conservation
from support.netns import PATIENCE, Process, wait_until
from support.paths import ESPLANED
from support.peer import Peer

PEER_MAC = "02:00:00:00:00:99"
ALL_PROTOCOLS = 3


def scrape(address):
    """The metrics, by their names without the prefix."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open("http://{}:{}/metrics".format(*address), timeout=PATIENCE) as page:
        lines = page.read().decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name.removeprefix("esplane_"): float(value) for name, _, value in samples}


class Running:
    """Its ports are silent until feed(). `tunnels` and `settings` are its file, to edit."""

    def __init__(self, folder, socket_path):
        self.folder, self.socket = Path(folder), socket_path
        self.config = self.folder / "gateway.yaml"
        self.state = self.folder / "state"
        self.tunnels = [Tunnel()]
        self.settings = {"control_socket": str(socket_path), "state_directory": str(self.state)}
        self.settings["ports"] = {name: {"peer_mac": PEER_MAC} for name in ("lan", "wan")}
        self.process = None
        self.cleanups = contextlib.ExitStack()
        self.feed("lan")
        self.feed("wan")

    def feed(self, port, packets=(), forever=False, output="/dev/null"):
        """The port receives these as soon as the gateway starts."""
        source = pcap.write_packets(self.folder / f"{port}-in.pcap", packets)
        device = f"net_pcap_{port},rx_pcap={source},tx_pcap={output}"
        self.settings["ports"][port]["device"] = device + ",infinite_rx=1" * forever
        return self

    def serve_metrics(self):
        """Returns the address. Its port stays bound, so that Linux gives it to no other test."""
        holder = self.cleanups.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.settings["metrics"] = holder.getsockname()[1]
        return holder.getsockname()

    def write(self):
        return write_config(self.config, self.tunnels, **self.settings)

    def spawn(self, command):
        return Process(command, self.folder / "gateway.log", cwd=self.folder)

    def start(self, *flags, program=ESPLANED):
        self.process = self.spawn([program, "run", "-c", self.write(), *map(str, flags)])
        wait_until(lambda: "ready:" in self.log or self.process.poll() is not None, "a start")
        assert self.process.poll() is None, self.log
        return self

    def refusal(self):
        """The exit status and the last line of a start that fails."""
        self.process = self.spawn([ESPLANED, "run", "-c", self.write()])
        return self.process.wait(PATIENCE), self.log.splitlines()[-1]

    @property
    def log(self):
        return self.process.log

    def ask(self, command, **arguments):
        return control.request(self.socket, {"command": command} | arguments)

    def reload(self):
        self.write()
        answer = self.ask("reload")
        return {name: answer[name] for name in ("added", "removed", "changed") if answer[name]}

    def tunnel(self, name="t0"):
        return self.ask("tunnels", name=name)["tunnels"][0]

    def sa(self, direction, name="t0"):
        (found,) = (sa for sa in self.tunnel(name)["sas"] if sa["direction"] == direction)
        return found

    def wait_for_drops(self, **expected):
        def drops():
            return self.ask("stats")["drops"]

        wait_until(lambda: drops() == expected, lambda: f"{expected}, with {drops()}")

    def wait_for_packets(self, count):
        def sent_and_metered():
            stats = self.ask("stats")
            metered = sum(way["packets"] for way in stats["directions"].values())
            return min(stats["packets"]["out"], metered) >= count

        wait_until(sent_and_metered, f"{count} packets")

    def numbers_of_a_run(self, end, count=3):
        """Starts, sends through the first tunnel, and calls end."""
        tunnel, sent = self.tunnels[0], self.folder / "wan-out.pcap"
        self.feed("lan", [tunnel.outbound()] * count).feed("wan", output=sent).start()
        self.wait_for_packets(count)
        end()
        peer = Peer(tunnel)
        return [peer.open(packet).sequence for packet in pcap.read_packets(sent)[0]]

    def start_busy_with_small_blocks(self):
        """As after a crash loop, so that more sequence numbers are soon due."""
        self.start().stop()
        (path,) = self.state.iterdir()
        path.write_text(path.read_text().replace("unclean-stops 0", "unclean-stops 6"))
        return self.feed("lan", [self.tunnels[0].outbound()] * 32, forever=True).start()

    def rename_socket(self):
        self.socket = self.socket.with_name(f"{self.socket.name}2")
        self.settings["control_socket"] = str(self.socket)
        return self

    def stop(self):
        assert self.process.stop() == 0, self.log

    def final_stats(self):
        """Stops a gateway that was started with --stats stats.json. Its counters must add up."""
        self.stop()
        stats = json.loads((self.folder / "stats.json").read_text())
        check_conservation(stats)
        return stats

    def kill(self):
        if self.process:
            self.process.stop(signal.SIGKILL)


class Wired(Running):
    """The test holds the other end of each port's cable. Needs root."""

    def __init__(self, lab):
        super().__init__(lab.folder, lab.sockets / "gateway")
        self.cleanups = lab.cleanups
        self.namespace, self.outside = lab.host("gateway"), lab.host("outside")
        self.ends = {}
        for namespace in self.namespace, self.outside:
            namespace.sysctl({"net.ipv6.conf.default.disable_ipv6": 1})
        for port in "lan", "wan":
            lab.cable(self.namespace, port, self.outside, port)
            self.settings["ports"][port]["device"] = f"net_af_packet_{port},iface={port}"
            self.ends[port] = self.outside.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self.ends[port].bind((port, ALL_PROTOCOLS))

    def spawn(self, command):
        return self.namespace.start(command)

    def send(self, port, *packets):
        for packet in packets:
            self.ends[port].send(pcap.ethernet(bytes(packet)))

    def receive(self, port):
        return self.ends[port].recv(65536)[14:]

    def waiting(self, port):
        """All that has come out of the port and not been received."""
        packets = []
        self.ends[port].setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                packets.append(self.receive(port))
        self.ends[port].settimeout(PATIENCE)
        return packets

    def protect(self, packet):
        self.send("lan", packet)
        return self.receive("wan")

    def unprotect(self, packet):
        self.send("wan", packet)
        return self.receive("lan")
