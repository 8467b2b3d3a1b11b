"""esplane inspect"""

from pathlib import Path

import click

from esplane.captures.capture import Mirrored
from esplane.inspect import view
from esplane.inspect.tally import inspect_capture
from esplane.report import terminal
from esplane.toolkit import messages, options
from esplane.toolkit.outputs import check_outputs


@click.command(no_args_is_help=True)
@click.argument("capture", type=options.INPUT_FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--report", type=options.OUTPUT_FILE, help="Write the result as one HTML page.")
@click.option(
    "--udp-port",
    "ports",
    type=options.WholeRange(1, 65535),
    multiple=True,
    metavar="N",
    help="A port that carries ESP in UDP, besides 4500.",
)
@options.unwrap_option
def inspect(
    capture: Path, as_json: bool, report: Path | None, ports: tuple[int, ...], unwrap: bool
) -> None:
    """Show what the path did to each SA in a capture of any vendor's ESP or AH. It needs no keys.

    \b
      esplane inspect wan.pcap --report wan.html
      tcpdump -i eth1 -s 128 -c 100000 -w - | esplane inspect -
    """
    check_outputs({"the capture": capture}, {"--report": report})
    with terminal.Progress() as progress:
        result = inspect_capture(Mirrored(capture) if unwrap else capture, ports, progress.update)
    if report:
        view.page(result, capture.name).write(report)
    if as_json:
        messages.print_json(result)
    else:
        terminal.show(view.summary(result))
