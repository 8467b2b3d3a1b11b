import numpy as np
import pytest

from esplane.captures import loads
from esplane.toolkit.errors import InputError


@pytest.mark.parametrize(
    ("name", "bands"),
    [
        ("voip", {(75, 150): 1}),
        ("large", {(1500, 2000): 1}),
        ("typical", {(32, 96): 0.475, (450, 550): 0.05, (1400, 1600): 0.475}),
        ("imix", {(40, 40): 7 / 12, (576, 576): 4 / 12, (1500, 1500): 1 / 12}),
        ("9000", {(9000, 9000): 1}),
    ],
)
def test_sizes_fill_their_bands_evenly_and_nothing_else(name, bands):
    sizes = loads.find_load(name).sizes(200_000)
    assert set(sizes) == {size for low, high in bands for size in range(low, high + 1)}
    for (low, high), share in bands.items():
        inside = sizes[(low <= sizes) & (sizes <= high)]
        assert len(inside) / len(sizes) == pytest.approx(share, abs=0.005)
        assert inside.mean() == pytest.approx((low + high) / 2, abs=1.5)


def test_poisson_gaps_are_exponential_at_the_rate():
    gaps = np.diff(loads.arrival_times_ns(200_000, pps=10_000))
    assert gaps.mean() == pytest.approx(100_000, rel=0.01)
    assert gaps.std() == pytest.approx(100_000, rel=0.02)
    assert np.mean(gaps > 300_000) == pytest.approx(np.exp(-3), rel=0.05)


def test_even_arrivals_do_not_drift():
    times = loads.arrival_times_ns(300_001, pps=3, arrivals="even")
    assert (times[0], times[-1]) == (0, 100_000 * 10**9)


def test_chunks_hold_the_same_load_as_one_draw():
    load = loads.LOADS["typical"]
    _, sizes = map(np.concatenate, zip(*loads.schedule(load, 20_000, 1, "even", 7), strict=True))
    assert np.array_equal(sizes, load.sizes(20_000, seed=7))
    assert not np.array_equal(sizes, load.sizes(20_000, seed=8))


@pytest.mark.parametrize("text", ["video", "27", "65536", ""])
def test_an_impossible_load_is_refused(text):
    with pytest.raises(InputError):
        loads.find_load(text)
