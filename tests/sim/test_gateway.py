"""The designs, the queues and the media interface of the modelled gateway."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esplane.captures import loads
from esplane.sim import gateway, knobs, workload
from esplane.sim.machine import ixp2400
from esplane.sim.outcome import Fate
from esplane.sim.results import lateness, result_of

DESIGNS = ("naive", "pipelined", "superscalar", "parallel")
# The same waits with a sixteenth of the events, for tests that are not about memory contention.
QUICK = {
    "program.table_reads_per_aes_block": 15,
    "memories.scratch.latency_cycles": 1100,
    "program.variable_references_per_sha1_block": 11,
    "memories.sram.latency_cycles": 2400,
}
INSTANT = {"program.table_reads_per_aes_block": 0, "program.variable_references_per_sha1_block": 0}


def run(
    design="parallel", load="typical", packets=600, mbps=None, inbound=False, seed=1, **changes
):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    machine = knobs.turn(ixp2400(), design, QUICK | changes)
    offered = workload.synthetic(loads.find_load(load), packets, seed, mbps)
    return gateway.simulate(machine, design, offered, inbound)


def durations(outcome, activity):
    span = outcome.spans[activity]
    return span.end_ps - span.start_ps


def most_at_once(starts, ends):
    order = np.argsort(np.concatenate((ends, starts)), kind="stable")
    return np.cumsum(np.repeat([-1, 1], len(starts))[order]).max()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    design=st.sampled_from(DESIGNS),
    threads=st.integers(1, 8),
    mbps=st.sampled_from([None, 20, 900]),
    inbound=st.booleans(),
    queues__in_order=st.booleans(),
    queues__ring_slots=st.sampled_from([1, 32]),
    queues__ring_order=st.sampled_from(["fifo", "priority"]),
    queues__stage_buffer=st.sampled_from([0, 2]),
    queues__transmit_buffer=st.sampled_from([0, 1, 16]),
    links__mpacket_error_rate=st.sampled_from([0, 0.05]),
    links__receive_mpackets=st.sampled_from([1, 64]),
    links__transmit_mpackets=st.sampled_from([1, 64]),
    accelerators__hash__units=st.integers(0, 1),
)
def test_every_packet_is_sent_or_dropped_by_name(**choices):
    outcome = run(packets=120, **choices)
    result = result_of(outcome)
    assert result["packets"]["out"] + sum(result["drops"].values()) == 120
    assert sorted(outcome.sequences[outcome.departures]) == list(range(result["packets"]["out"]))
    if choices["mbps"] is None:
        assert set(result["drops"]) <= {"rx_error"}
    if choices["queues__in_order"]:
        assert not lateness(outcome.sequences[outcome.departures]).any()
        assert result["reordered"] == 0 or choices["queues__ring_order"] == "priority"


def test_littles_law_gives_the_threads_and_the_ring():
    result = result_of(run(load="voip", packets=8000))
    in_flight = result["pps"] * result["delay_us"]["mean"] / 1e6
    assert in_flight == pytest.approx(48 + 32, rel=0.02)


def test_the_in_link_is_an_md1_queue():
    wire_ps = (100 + 18 + 20) * 8 * 10**6 / 10  # frame, preamble and gap at 10 Mbit/s
    outcome = run(
        load="100", packets=40_000, mbps=0.6 * 10 * 100 / 138, links__in_mbps=10, **INSTANT
    )
    waits = outcome.spans["on the in link"].start_ps - outcome.arrival_ps
    assert set(durations(outcome, "on the in link")) == {wire_ps}
    assert waits.mean() / wire_ps == pytest.approx(0.6 / (2 * 0.4), rel=0.06)


def test_a_lone_packet_takes_its_references_end_to_end():
    # 46 bytes and the trailer are three AES blocks, in one chunk.
    offered = workload.synthetic(loads.fixed(46), 1)
    outcome = gateway.simulate(ixp2400(), "naive", offered)
    reads = ixp2400().program.table_reads_per_aes_block
    block = reads * (8 + 1 + 60) + 2 * (8 + 3 + 4)
    chunk = 2 * (8 + 48 / 8 + 300)
    cycles = durations(outcome, "encrypt")[0] * 600e-6
    assert cycles == pytest.approx(3 * block + chunk, rel=1e-4)


@pytest.mark.parametrize("threads", [1, 8])
def test_each_design_is_faster_than_the_one_before(threads):
    rates = [run(design, threads=threads).mbps for design in DESIGNS]
    assert rates == sorted(set(rates))


def test_the_naive_design_holds_one_packet_at_a_time():
    outcome = run("naive", packets=100)
    assert most_at_once(outcome.dispatch_ps, outcome.spans["transmit"].end_ps) == 1


def test_a_few_packets_spread_over_the_engines():
    assert [worker["packets"] for worker in result_of(run(packets=6))["workers"]] == [1] * 6


def test_a_slower_bus_costs_throughput():
    assert run(memories__sram__word_cycles=400).mbps < 0.7 * run().mbps


def test_the_mutex_stalls_workers_behind_a_slow_link_and_a_buffer_frees_them():
    stalled = run(load="1000", packets=300, links__out_mbps=50)
    buffered = run(load="1000", packets=300, links__out_mbps=50, queues__transmit_buffer=300)
    wait = gateway.TRANSMIT_WAIT
    assert durations(buffered, wait).mean() < durations(stalled, wait).mean() / 100
    assert stalled.mbps == pytest.approx(50 * 1000 / (1064 + 38), rel=0.01)
    assert most_at_once(*stalled.spans["transmit"][:2]) == 1


def test_in_order_retirement_costs_throughput_until_it_has_a_buffer():
    free, ordered = run(), run(queues__in_order=True)
    buffered = run(queues__in_order=True, queues__transmit_buffer=256)
    assert result_of(free)["reordered"] > 100
    assert result_of(ordered)["reordered"] == result_of(buffered)["reordered"] == 0
    assert ordered.mbps < 0.75 * free.mbps
    assert buffered.mbps == pytest.approx(free.mbps, rel=0.08)


def test_a_priority_ring_serves_small_packets_first():
    def ring_wait(order):
        outcome = run(queues__ring_order=order)
        return (outcome.dispatch_ps - outcome.arrival_ps)[outcome.workload.sizes <= 200].mean()

    assert ring_wait("priority") < ring_wait("fifo") / 5


def test_the_ring_never_holds_more_than_its_slots():
    outcome = run(mbps=500, queues__ring_slots=10)
    sent = outcome.departures
    received = outcome.spans["on the in link"].end_ps
    # Besides the ring, a few are in the receive buffer or on their way to a thread.
    assert 10 <= most_at_once(received[sent], outcome.dispatch_ps[sent]) <= 10 + 6
    assert set(result_of(outcome)["drops"]) == {"queue_full"}


def test_a_damaged_mpacket_loses_its_own_packet_and_no_other():
    # 1,006 bytes make a frame of eight mpackets.
    outcome = run(load="1006", packets=4000, links__mpacket_error_rate=0.02, **INSTANT)
    assert np.mean(outcome.fates == Fate.RX_ERROR) == pytest.approx(1 - 0.98**8, rel=0.1)
    assert set(outcome.fates) == {Fate.SENT, Fate.RX_ERROR}


def test_an_overrun_receive_buffer_loses_whole_packets():
    outcome = run("naive", mbps=50, links__receive_mpackets=20)
    assert set(outcome.fates) == {Fate.SENT, Fate.RX_MISSED}
    assert np.all(outcome.dispatch_ps[outcome.fates == Fate.RX_MISSED] == -1)


def test_an_accelerator_is_bound_by_its_rate_and_its_setup():
    outcome = run(
        load="94",  # six AES blocks
        packets=3000,
        accelerators__cipher="{units: 1, setup_cycles: 6000, mbps: 100}",
        accelerators__hash__units=1,
        memories__scratch__latency_cycles=60,  # or the transmit handshake is the limit
    )
    each_us = 6000 / 600 + 96 * 8 / 100
    assert outcome.mbps == pytest.approx(94 * 8 / each_us, rel=0.01)


def test_decapsulation_verifies_first_and_costs_the_same():
    inbound = run(inbound=True)
    assert np.all(inbound.spans["verify"].end_ps <= inbound.spans["decrypt"].start_ps)
    assert np.all(durations(inbound, "on the in link") > durations(inbound, "on the out link") / 2)
    assert inbound.mbps == pytest.approx(run().mbps, rel=0.03)


def test_a_run_too_short_for_a_steady_state_says_so():
    assert "Too few packets" in result_of(run(packets=200))["warnings"][0]
    assert result_of(run(packets=600))["warnings"] == []


def test_a_seed_repeats_exactly():
    assert result_of(run(mbps=60, seed=7)) == result_of(run(mbps=60, seed=7))
    assert run(mbps=60, seed=7).mbps != run(mbps=60, seed=8).mbps
