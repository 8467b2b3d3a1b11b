"""The command, which runs the checks that a configuration calls for."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from esplane.cli.doctor import host
from esplane.cli.doctor.devices import Device, check_device
from esplane.cli.doctor.drivers import Drivers
from esplane.cli.doctor.machine import Finding, Machine, Needs
from esplane.toolkit import configs, daemon, units
from esplane.toolkit.errors import Failure
from esplane.toolkit.messages import print_json, say
from esplane.toolkit.options import config_option


def devices_of(config: configs.Config) -> list[Device]:
    """Ports that share a device count once."""
    ports = configs.ports_of(config)
    devices = [
        Device(f"port {name}", port["device"], port["queues"]) for name, port in ports.items()
    ]
    devices += [Device("crypto", text) for text in config.get("crypto_devices", [])]
    return [
        each for at, each in enumerate(devices) if each.text not in (d.text for d in devices[:at])
    ]


def examine(machine: Machine, config: configs.Config, needs: Needs) -> Iterator[Finding]:
    drivers = Drivers(machine.path(needs.driver_folder))
    devices = devices_of(config)
    has_hardware = any(device.needs_hugepages for device in devices)
    yield host.check_cpu(machine)
    yield host.check_cores(machine, needs, bool(config.get("cores")), has_hardware)
    if has_hardware:
        yield host.check_hugepages(machine, needs)
    yield from host.check_numa(machine, needs, devices)
    if config["ports"] == "linux" or any(port.get("address") for port in config["ports"].values()):
        yield from host.check_twins(machine)
    if "mempool_ring" not in drivers.installed:
        yield drivers.check("DPDK", "mempool_ring")
    for device in devices:
        yield from check_device(machine, drivers, device)


def ask_daemon(path: Path) -> tuple[configs.Config, Needs]:
    configs.make_rereadable(path)
    config = daemon.describe_config(path, "--run")
    return config, Needs(**json.loads(daemon.call("needs", "-c", path)))


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(config: Path, as_json: bool) -> None:
    """Check this machine for a configuration.

    It changes nothing. Under each fault or warning it prints the command, for root, that
    mends it. A fault would stop the gateway's start, and exits 1.
    """
    findings = list(examine(Machine(), *ask_daemon(config)))
    if as_json:
        print_json({"findings": [finding._asdict() for finding in findings]})
    else:
        for verdict, subject, text, cure in findings:
            say(f"{verdict:<8}{subject}: {text}" + f"\n{'':<10}{cure}" * bool(cure))
    if faults := sum(finding.verdict == "fault" for finding in findings):
        raise Failure(f"{config}: {units.plural(faults, 'fault', 'faults')} would stop a start")
