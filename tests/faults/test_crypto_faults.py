"""A crypto device or library that is slow, fails or is wrong costs named drops at the most."""

import pytest

from support import ip, parser, pcap
from support.config import Tunnel, on_device
from support.netns import wait_until
from support.paths import ROOT
from support.peer import Peer

COUNT = 600


@pytest.fixture
def preload(monkeypatch):
    """The two libraries are described in their sources, in tests/crypto."""

    def start(kind, fault=""):
        monkeypatch.setenv("LD_PRELOAD", str(ROOT / f"build/tests/crypto/libfaulty_{kind}.so"))
        monkeypatch.setenv(f"{kind.upper()}_FAULT", fault)

    return start


def traffic(tunnel):
    make = (tunnel.outbound, tunnel.inbound)
    return [[each(60 + n % 200, number=n) for n in range(COUNT)] for each in make]


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_a_small_queue_that_returns_out_of_order(gateway, preload, workers):
    preload("device")
    tunnel = Tunnel(esp="aes128gcm16")
    gateway.configure(tunnel, **on_device("aesni_mb"))

    _, opened = gateway.assert_carried(
        [(tunnel, *pair) for pair in zip(*traffic(tunnel), strict=True)], workers=workers
    )

    assert [each.sequence for each in opened] == list(range(1, COUNT + 1))


def test_a_failed_operation_is_a_named_drop_and_never_cleartext(gateway, preload):
    preload("device", "errors")
    tunnel = Tunnel(esp="aes128gcm16")
    peer, (outbound, inbound) = Peer(tunnel), traffic(tunnel)
    gateway.configure(tunnel, **on_device("aesni_mb"))

    def spared(packets):
        return [tunnel.carried(each) for n, each in enumerate(packets, 1) if n % 10 not in (3, 7)]

    sent = gateway.replay(outbound, workers=1)
    taken = gateway.replay(wan=list(map(peer.protect, inbound)), workers=1)

    assert sent.drops == taken.drops == {"crypto_failed": COUNT // 5}
    assert list(map(peer.unprotect, sent.wan)) == spared(outbound)
    assert taken.lan == spared(inbound)


def test_a_device_that_takes_forgeries_opens_nothing(gateway, preload, tunnel, peer):
    preload("device", "gullible")
    gateway.configure(tunnel, **on_device("aesni_mb"))

    result = gateway.replay([tunnel.outbound()], [ip.flip_bit(peer.protect(tunnel.inbound()), -1)])

    assert result.drops == {"bad_icv": 1}
    assert "on the CPU, since crypto_aesni_mb0 failed a trial of opening it" in result.stderr
    assert sum(worker["offloaded"] for worker in result.stats["workers"]) == len(result.wan) == 1


@pytest.mark.long
def test_the_cpu_takes_over_from_a_device_that_keeps_an_operation(running, preload):
    preload("device", "mute")
    tunnel, sent = running.tunnels[0], running.folder / "sent.pcap"
    lan = [tunnel.outbound(number=n) for n in range(100)] * 50  # more than the ring holds
    running.settings |= on_device("aesni_mb") | {"workers": 1}
    running.feed("lan", lan).feed("wan", output=sent).start()

    wait_until(lambda: "so all crypto runs on the CPU" in running.log, "the log", timeout=200)
    running.wait_for_packets(len(lan) - 1)

    stats = running.ask("stats")
    assert stats["drops"] == {"crypto_failed": 1}
    assert any("kept an operation" in warning for warning in stats["warnings"])
    assert 0 < stats["workers"][0]["offloaded"] < len(lan)
    running.stop()
    packets = pcap.read_packets(sent)[0]
    assert [int.from_bytes(each[24:28]) for each in packets] == [*range(1, 100), *range(101, 5001)]
    assert Peer(tunnel).unprotect(packets[-1]) == tunnel.carried(lan[-1])


def test_no_session_is_freed_under_an_operation(running, preload):
    preload("device")
    tunnel = running.tunnels[0]
    running.settings |= on_device("aesni_mb") | {"workers": 2}
    running.feed("lan", [tunnel.outbound()] * 32, forever=True).start("--stats", "stats.json")

    for number in range(1, 11):
        running.wait_for_packets(running.ask("stats")["packets"]["out"] + 1000)
        tunnel.sas["esp", "out"] = Tunnel(number).sas["esp", "out"]
        assert running.reload() == {"changed": 1}

    stats = running.final_stats()
    assert sum(worker["offloaded"] for worker in stats["workers"]) == stats["packets"]["out"]
    assert "crypto_failed" not in stats["drops"]


def test_a_device_that_garbles_a_batch_gets_no_traffic(gateway, preload, tunnel):
    preload("device", "garbling")
    gateway.configure(tunnel, **on_device("aesni_mb"))

    result, _ = gateway.assert_carried([tunnel.exchange(number=n) for n in range(10)])

    assert "crypto_aesni_mb0 failed a trial of sealing it" in result.stderr
    assert not any(worker["offloaded"] for worker in result.stats["workers"])


def test_a_library_that_mixes_up_a_batch_is_passed_over(gateway, preload):
    preload("library")
    tunnels = [Tunnel(number, "des-sha1") for number in range(2)]
    gateway.configure(*tunnels)
    exchanges = [each.exchange(64 + n, number=n) for n in range(32) for each in tunnels]

    result, _ = gateway.assert_carried(exchanges, workers=1)

    assert "wrong answers for des on its widest instructions, so it runs on SSE" in result.stderr


def test_a_library_that_is_wrong_everywhere_is_refused_for_that_algorithm(preload):
    preload("library", "everywhere")
    site = "legacy_algorithms: true\n" + parser.SITE

    assert parser.warnings(site) == []
    assert parser.refusal(site.replace("aes128-sha1", "3des-sha1")) == (
        '9: tunnel "branch": this machine\'s ipsec-mb gives wrong answers for 3des: '
        "choose another algorithm, or upgrade libipsec-mb"
    )


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        ("crypto_absent0", "crypto_absent0"),
        ("crypto_scheduler0,mode=round-robin", "a scheduler needs worker=NAME"),
        ("ffff:ff:1f.7", "there is no PCI device ffff:ff:1f.7"),
    ],
)
def test_a_device_that_cannot_be_used_stops_the_start(running, device, cause):
    running.settings |= {"crypto_engine": "cryptodev", "crypto_devices": device}
    status, message = running.refusal()
    assert status == 1
    assert cause in message


def test_a_scheduler_with_two_devices_ends_well_and_needs_cpus_that_exist(running):
    workers = ["crypto_aesni_mb0", "crypto_aesni_mb1"]
    scheduler = "crypto_scheduler0," + "".join(f"worker={name}," for name in workers)
    running.settings |= {"crypto_engine": "cryptodev"}
    running.settings["crypto_devices"] = [*workers, scheduler + "mode=round-robin"]
    assert running.numbers_of_a_run(running.stop) == [1, 2, 3]
    running.settings["crypto_devices"] = [*workers, scheduler + "mode=multi-core,corelist=1000"]
    status, message = running.refusal()
    assert status == 2 and "names CPU 1000, which this machine lacks" in message


def test_sas_past_the_sessions_run_on_the_cpu(running):
    running.settings |= on_device("aesni_mb")
    running.start()
    running.tunnels += [Tunnel(number) for number in range(1, 2200)]

    assert running.reload() == {"added": 2199}

    wait_until(lambda: "no room for more sessions" in running.log, "the log")
    assert running.tunnel("t2199")["state"] == "up"
    running.stop()
    assert running.log.count("no room for more sessions") == 1
