"""The esplane command: its table of subcommands, and the one place that reports errors."""

import io
import os
import pkgutil
import signal
import sys
from typing import NamedTuple, NoReturn

import click

from esplane.toolkit.errors import Failure
from esplane.toolkit.messages import say


class Entry(NamedTuple):
    target: str
    summary: str


# A command's module is imported only when it runs: numpy, scapy and matplotlib load slowly.
COMMANDS = {
    "demo": Entry("cli.demo:demo", "Run three loads through a pair of gateways, with a report."),
    "lab": Entry("cli.lab:lab", "Build two sites and a tunnel in network namespaces."),
    "replay": Entry("cli.replay:replay", "Run captures through the dataplane."),
    "inspect": Entry("inspect.command:inspect", "Find loss and reordering in a capture of ESP."),
    "compare": Entry("cli.compare:compare", "Set saved results side by side."),
    "traffic": Entry("cli.traffic:traffic", "Write a synthetic load, or profile a capture."),
    "init": Entry("cli.init:init", "Write matching configurations for two sites."),
    "check": Entry("cli.check:check", "Validate a configuration."),
    "schema": Entry("cli.schema:schema", "Print a JSON Schema of the configuration, for editors."),
    "doctor": Entry("cli.doctor.command:doctor", "Check this machine for a configuration."),
    "import": Entry("cli.importing:import_", "Make a configuration from another gateway's."),
    "export": Entry("cli.key_export:export", "Write a configuration's keys for other tools."),
    "run": Entry("cli.run:run", "Run the gateway until SIGTERM or SIGINT."),
    "guard": Entry("cli.run:guard", "Hold protected traffic back until the gateway starts."),
    "clean": Entry("cli.run:clean", "Remove what a stopped gateway left in Linux."),
    "show": Entry("cli.show:show", "Show the state of the running gateway."),
    "events": Entry("cli.events:events", "Stream the running gateway's events as JSON lines."),
    "reload": Entry("cli.reload:reload", "Make the running gateway read its configuration again."),
    "trace": Entry("cli.trace:trace", "Show what the gateway does with a packet, and why."),
    "up": Entry("cli.ike:up", "Bring an IKE tunnel up."),
    "down": Entry("cli.ike:down", "Take an IKE tunnel down."),
    "rekey": Entry("cli.ike:rekey", "Replace an IKE tunnel's keys now."),
    "bench": Entry("bench.command:bench", "Measure throughput and delay."),
    "sim": Entry("sim.command:sim", "Simulate a gateway on a network processor."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"esplane.{COMMANDS[cmd_name].target}")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])


def print_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from esplane.toolkit import daemon

        click.echo(f"esplane {daemon.version()}")
        ctx.exit()


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=print_version,
    help="Show the version and exit.",
)
def esplane() -> None:
    """An IPsec gateway on DPDK in which one tunnel uses every core, in order.

    Start with `esplane demo`.
    """


def fail(message: str, status: int) -> NoReturn:
    say(message, err=True)
    sys.exit(status)


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else f"esplane: {cause}"


def prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell, as with >&-
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def main() -> None:
    prepare_streams()
    # numpy's idle threads would spin on the cores that the gateway is about to use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # As Ctrl-C does, these unwind the stack, which stops children and removes scratch files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        status = esplane.main(prog_name="esplane", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except Failure as error:
        fail(str(error), error.exit_status)
    except (click.Abort, KeyboardInterrupt):
        fail("esplane: interrupted", 1)
    except MemoryError:
        fail("esplane: out of memory", 1)
    except OSError as error:
        # If it was stdout that failed, Python would try it again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        fail(describe_os_error(error), 1)
    sys.exit(status if isinstance(status, int) else 0)
