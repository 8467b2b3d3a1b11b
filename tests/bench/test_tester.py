"""The tester's counts, schedule and guards. Nothing here asserts a speed."""

import pytest

from esplane.bench import lap
from esplane.bench.oracle import WrongOutput
from esplane.bench.scenario import INBOUND, Scenario
from esplane.bench.tester import Rig, open_tester, protect
from esplane.captures.loads import find_load
from support import ip


@pytest.fixture(scope="module")
def opened():
    with open_tester(Scenario(), Rig()) as tester:
        yield tester


@pytest.fixture
def tester(opened):
    opened.load(find_load("1400"))
    return opened


def test_a_paced_trial_sends_its_packets_on_schedule(tester):
    trial = tester.trial(0.05, pps=20_000)
    assert (trial["sent"], trial["received"], trial["lost"]) == (1000, 1000, 0)
    assert trial["seconds"] >= 0.0499
    assert trial["delay_us"]["count"] == 1000
    assert trial["received_bytes"] == 1000 * (20 + 8 + 16 + 1408 + 12)


def test_the_source_does_not_slow_down_for_the_gateway(tester):
    """A billion packets a second, which all fall due within 20 microseconds."""
    waited = tester.trial(20e-6, pps=1e9)
    assert (waited["missed"], waited["lost"]) == (0, 0)
    assert waited["delay_us"]["max"] >= waited["seconds"] * 1e6 / 2

    overrun = tester.trial(20e-6, pps=1e9, queue=100)
    assert overrun["missed"] > 0
    assert overrun["received"] == overrun["sent"] == waited["sent"] - overrun["missed"]
    assert overrun["lost"] == overrun["missed"]


def test_a_drop_fails_the_trial(tester):
    expiring = ip.forwarded(tester.clear[-1], hops=lap.TTL - 1)
    tester.load_lap([*tester.clear[:-1], expiring])
    with pytest.raises(WrongOutput, match="ttl_exceeded"):
        tester.trial(0.05, pps=50_000)


def test_one_swapped_pair_fails_the_trial():
    with open_tester(Scenario(esp=None), Rig()) as tester:
        tester.load(find_load("64"))
        in_order = list(tester.clear)
        tester.load_lap([*in_order[:500], in_order[501], in_order[500], *in_order[502:]])
        tester.clear = in_order
        with pytest.raises(WrongOutput, match="out of order"):
            tester.trial(0.05, pps=20_000)


def test_the_replay_window_is_on_through_many_laps():
    scenario = Scenario(direction=INBOUND, tunnel_count=4)
    with open_tester(scenario, Rig(workers=3)) as tester:
        tester.load(find_load("mix"), packets=100)
        assert tester.trial(0.02, pps=50_000)["received"] == 1000

        twice = protect(scenario, tester.clear) * 2
        path = lap.write_packets(tester.folder / "twice.pcap", twice)
        tester.program.ask("load", path=str(path), rewind=False)
        assert tester.run(0.01, pps=20_000)[0]["drops"] == {"replayed": 100}
