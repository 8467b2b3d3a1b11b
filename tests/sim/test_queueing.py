"""The core against what queueing theory gives exactly, and against SimPy."""

import numpy as np
import pytest

from esplane.captures import loads
from esplane.sim.job import Action, Code, Job
from esplane.sim.outcome import Fate
from support.simpy_reference import reads_per_cycle

SERVICE_PS = 1_000_000
PACKETS = 200_000


def poisson_ps(load, packets=PACKETS):
    return loads.arrival_times_ns(packets, load * 1e12 / SERVICE_PS) * 1000


def serve(arrivals, work, contexts=1, room=None, priority=None, hardware=lambda job: None):
    """One source, one queue and one engine. Returns the results and each packet's time inside."""
    job = Job(len(arrivals))
    queue, places, part = job.queue(), job.semaphore(room or len(arrivals)), hardware(job)
    source, server = Code(job), Code(job)
    source.add(Action.ARRIVE, amount=arrivals)
    source.add(Action.ADMIT, places)
    source.add(Action.PUT, queue.number, amount=0 if priority is None else priority)
    server.take(queue)
    with server.span("service"):
        work(server, part)
    server.add(Action.SIGNAL, places)
    server.add(Action.DEPART)
    job.engine(source)
    job.engine(server, contexts)
    results = job.run()
    return results, results.spans["service"].end_ps - arrivals


def compute(code, _):
    code.add(Action.RUN, time=SERVICE_PS)


def use_bus(code, bus):
    code.add(Action.ACCESS, bus, amount=40)


def md1_wait(load):
    """Pollaczek-Khinchine, in service times."""
    return load / (2 * (1 - load))


@pytest.mark.parametrize("load", [0.3, 0.5, 0.8])
def test_an_engine_is_an_md1_queue(load):
    results, inside = serve(poisson_ps(load), compute)
    assert inside.mean() / SERVICE_PS - 1 == pytest.approx(md1_wait(load), rel=0.04)
    assert results.engine_busy_ps[1] == PACKETS * SERVICE_PS


def test_contexts_do_not_preempt_each_other():
    arrivals = poisson_ps(0.8, 5000)
    results, _ = serve(arrivals, compute, contexts=8)
    span = results.spans["service"]
    assert set(span.end_ps - span.start_ps) == {SERVICE_PS}
    assert set(span.track) == set(range(1, 9))


def test_every_departure_follows_lindleys_recursion():
    arrivals = poisson_ps(0.9, 5000)
    results, _ = serve(arrivals, compute)
    free_at, expected = 0, []
    for arrival in arrivals.tolist():
        free_at = max(free_at, arrival) + SERVICE_PS
        expected.append(free_at)
    assert results.spans["service"].end_ps.tolist() == expected


def test_a_bus_is_an_md1_queue_and_its_latency_holds_nobody_up():
    latency = 3 * SERVICE_PS
    results, inside = serve(
        poisson_ps(0.7), use_bus, 64, hardware=lambda job: job.bus(4, SERVICE_PS / 10, latency)
    )
    assert (inside.mean() - latency) / SERVICE_PS - 1 == pytest.approx(md1_wait(0.7), rel=0.04)
    assert results.buses[0].waited_ps == (inside - latency - SERVICE_PS).sum()


def test_accelerator_units_with_no_queue_lose_erlang_b():
    units, offered = 3, 2.0

    def accelerator(job):
        return job.bus(4, SERVICE_PS / 20, 0, units, setup_ps=SERVICE_PS / 2)

    results, _ = serve(poisson_ps(offered), use_bus, 8, room=units, hardware=accelerator)
    terms = [1, offered, offered**2 / 2, offered**3 / 6]
    lost = np.mean(results.fates == Fate.QUEUE_FULL)
    assert lost == pytest.approx(terms[-1] / sum(terms), rel=0.02)
    assert results.buses[0].waited_ps == 0


def test_priority_waits_are_cobhams():
    load, urgent = 0.8, np.random.default_rng(1).integers(0, 2, PACKETS)
    _, inside = serve(poisson_ps(load), compute, priority=urgent)
    waits = inside / SERVICE_PS - 1
    high = (load / 2) / (1 - load / 2)
    assert waits[urgent == 1].mean() == pytest.approx(high, rel=0.03)
    assert waits[urgent == 0].mean() == pytest.approx(high / (1 - load), rel=0.05)


def test_loops_share_out_a_packets_value_with_nothing_lost():
    def nested(code, _):
        outer, inner = np.array([3, 7, 1]), np.array([10, 7, 5])
        with code.loop(outer), code.loop(inner):
            code.add(Action.RUN, time=np.array([1001, 50, 3]))

    _, inside = serve(np.array([0, 10_000, 20_000]), nested)
    assert inside.tolist() == [1001, 50, 3]


@pytest.mark.parametrize(
    ("engines", "contexts", "instructions", "bus_cycles"),
    [(2, 3, 8, 1), (2, 8, 12, 1), (6, 8, 8, 2)],
    ids=["latency-bound", "engine-bound", "bus-bound"],
)
def test_contention_agrees_with_simpy(engines, contexts, instructions, bus_cycles):
    reads, threads, latency = 1000, engines * contexts, 60
    job = Job(threads)
    code = Code(job)
    code.add(Action.ARRIVE)
    bus = job.bus(4, bus_cycles, latency)
    code.add(Action.ACCESS, bus, time=instructions, amount=4, repeat=reads)
    for _ in range(engines):
        job.engine(code, contexts)
    expected = reads_per_cycle(engines, contexts, instructions, bus_cycles, latency, 15_000)
    assert reads * threads / job.run().end_ps == pytest.approx(expected, rel=0.02)
