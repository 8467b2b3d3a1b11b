"""The alert rules and the dashboard, judged by Prometheus's own programs."""

import json
import math
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from support.ike import ike_tunnel
from support.netns import PATIENCE, wait_until
from support.paths import ROOT
from support.sites import EAST_HOST, EAST_LAN, TwoSites, manual_tunnel

pytestmark = pytest.mark.long

ALERTS = ROOT / "examples/monitoring/alerts.yml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "examples/monitoring/dashboard.json").read_text())
ZERO, ONE = "0x20", "1x20"


def of_tunnel(**series):
    return {f'esplane_{name}{{tunnel="t"}}': values for name, values in series.items()}


def pairs(state, silent=ZERO):
    pair = {f'esplane_tunnel_pairs{{tunnel="t",state="{state}"}}': ONE}
    return pair | of_tunnel(tunnel_up=ONE, tunnel_silent=silent)


def path(lost, received):
    packets = 'esplane_tunnel_packets_total{tunnel="t",direction="inbound"}'
    return of_tunnel(tunnel_path_lost=f"0+{lost}x20") | {packets: f"0+{received}x20"}


def pings(lost):
    name = 'esplane_monitor_pings_total{{tunnel="t",result="{}"}}'.format
    counts = {name("lost"): f"0+{lost}x20", name("answered"): f"0+{60 - lost}x20"}
    return counts | of_tunnel(tunnel_up=ONE)


def round_trips(fast):
    name = 'esplane_monitor_rtt_seconds_bucket{{tunnel="t",le="{}"}}'.format
    return {name("0.3"): f"0+{fast}x20", name("0.5"): "0+60x20", name("+Inf"): "0+60x20"}


def drops(reason):
    dropped = f'esplane_drops_total{{reason="{reason}",fault="true"}}'
    return {dropped: "0+100x20", "esplane_packets_in_total": "0+1000x20"}


def tunnel_drops(reason):
    return {f'esplane_tunnel_drops_total{{tunnel="t",reason="{reason}"}}': "0+600x20"}


def hub(listed):
    return {'esplane_tunnels{state="down"}': ONE} | of_tunnel(tunnel_down=listed)


def gauge(series, sick=ONE, well=ZERO):
    return {series: sick}, {series: well}


# For each alert, series of a sample a minute that raise it, and then some that must raise no alert
# of that name.
CASES = {
    "TunnelDown": (of_tunnel(tunnel_down=ONE), of_tunnel(tunnel_down=ZERO, tunnel_up=ZERO)),
    "UnlistedTunnelsDown": (hub(ZERO), hub(ONE)),
    "TunnelFlapping": gauge('esplane_tunnel_down{tunnel="t"}', "0 1 " * 10, "0x5 1 0x14"),
    "TunnelSilent": (
        of_tunnel(tunnel_silent=ONE, tunnel_up=ONE),
        of_tunnel(tunnel_silent=ONE, tunnel_up=ZERO),
    ),
    "PairDown": (pairs("down"), pairs("idle"), pairs("silent", silent=ONE)),
    "PathLoss": (path(50, 450), path(5, 1000), path(1, 9)),
    "PingLoss": (pings(6), pings(1)),
    "PathSlow": (round_trips(10), round_trips(50)),
    "BadIcv": (tunnel_drops("bad_icv"), tunnel_drops("replayed")),
    "Unreachable": gauge('up{job="esplane"}', ZERO, ONE),
    "PortDown": gauge('esplane_port_up{port="wan"}', ZERO, ONE),
    "ThreadStalled": gauge('esplane_thread_stalled{stages="rx"}'),
    "Overloaded": (drops("rx_missed"), drops("no_policy")),
    "DiskFailing": gauge("esplane_state_disk_failing"),
}


def promtool(*words, text=None):
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_for_its_fault_and_not_for_what_resembles_it(tmp_path):
    assert [f"Esplane{name}" for name in CASES] == [rule["alert"] for rule in RULES]
    tests = [
        {
            "name": f"{name} {index}",
            "interval": "1m",
            "input_series": [{"series": key, "values": text.strip()} for key, text in case.items()],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="Esplane{name}",alertstate="firing"}})',
                    "eval_time": "15m",
                    "exp_samples": [] if index else [{"labels": "{}", "value": 1}],
                }
            ],
        }
        for name, cases in CASES.items()
        for index, case in enumerate(cases)
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yml")


def fetch(namespace, url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with namespace.entered(), direct.open(url, timeout=PATIENCE) as page:
        return page.read().decode()


@pytest.mark.root
def test_every_query_finds_figures_in_a_live_gateway(lab):
    """It has a monitored tunnel with a backup, one that is silent, one down and one idle."""
    sites = TwoSites(lab).join(manual_tunnel()).join(manual_tunnel(1))
    west = sites.west
    keyless = manual_tunnel(3, remote_ts="10.3.0.0/24")
    del keyless["esp"]["out"]
    west.config["tunnels"][0] |= {"monitor": {"to": EAST_LAN[4], "interval_seconds": 0.1}}
    west.config["tunnels"] += [
        manual_tunnel(2, remote_ts="10.2.0.0/24"),
        keyless,
        ike_tunnel(remote_ts=["10.4.0.0/24", "10.5.0.0/24"]),
    ]
    west.config["metrics"] = 9100
    job = {"job_name": "esplane", "static_configs": [{"targets": ["127.0.0.1:9100"]}]}
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (lab.folder / "prometheus.yml").write_text(json.dumps(settings))
    west.start(
        "prometheus --config.file prometheus.yml --storage.tsdb.path tsdb"
        " --web.listen-address 127.0.0.1:9090"
    ).wait_for("ready to receive")
    sites.start()
    for address in EAST_HOST[4], "10.2.0.1", "10.3.0.1":
        sites.west_host.start(f"ping -q -i 0.2 -c 600 {address}")

    def has_figures(query):
        for name, value in {
            "gateway": "127.0.0.1:9100",
            "tunnel": ".*",
            "__rate_interval": "1m",
        }.items():
            query = query.replace(f"${name}", value)
        url = f"http://127.0.0.1:9090/api/v1/query?query={urllib.parse.quote(query)}"
        found = json.loads(fetch(west, url))["data"]["result"]
        return any(math.isfinite(float(each["value"][1])) for each in found)

    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series}) unless count by ({label}) (vector(1))")
    # An alert on a series that the gateway lacks could never fire. Zeros of drops are left out.
    for rule in RULES:
        queries += re.findall(r"esplane_\w+(?:{.*?})?", rule["expr"].replace("bad_icv", "no_sa"))
    for query in queries:
        wait_until(lambda query=query: has_figures(query), query)
    assert not has_figures("esplane_no_such_series")
    promtool("check", "metrics", text=fetch(west, "http://127.0.0.1:9100/metrics"))
