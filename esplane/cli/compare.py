"""esplane compare"""

import json
from pathlib import Path

import click

from esplane.report import comparison, terminal
from esplane.report.page import Page
from esplane.report.tables import Result
from esplane.toolkit import units
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import INPUT_FILE, OUTPUT_FILE
from esplane.toolkit.outputs import check_outputs

RESULTS_MAX = 12
RESULT_BYTES_MAX = 256 << 20
VERSION = 1
# What JSON of the wrong shape causes in a view.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def read_results(path: Path) -> dict[str, Result]:
    """The file's result, or those of a replay that made several."""
    with path.open("rb") as file:
        text = file.read(RESULT_BYTES_MAX + 1)
    if len(text) > RESULT_BYTES_MAX:
        raise InputError(f"{path}: a result has at most {units.volume(RESULT_BYTES_MAX)}")
    try:
        result = json.loads(text)
        if result["version"] != VERSION:
            raise InputError(f"{path}: this esplane reads results of version {VERSION} only")
        several = result["results"] if result["kind"] == "comparison" else []
        results = {f"{path}: {one['name']}": one for one in several} or {str(path): result}
        comparison.summary(results)
        for field in ("delay_us", "jitter_us"):
            comparison.overlays(results, field)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON; save a result with --stats") from None
    except MISSHAPEN:
        raise InputError(
            f"{path}: not a result of replay, bench or sim; save one with --stats"
        ) from None
    return results


@click.command(no_args_is_help=True)
@click.argument("paths", metavar="A.json B.json...", type=INPUT_FILE, nargs=-1, required=True)
@click.option("--report", type=OUTPUT_FILE, help="Write one HTML page, with histograms overlaid.")
def compare(paths: tuple[Path, ...], report: Path | None) -> None:
    """Set saved results of replay, bench or sim side by side."""
    check_outputs({f"the result {path}": path for path in paths}, {"--report": report})
    results: dict[str, Result] = {}
    for place, path in enumerate(paths, 1):
        for name, result in read_results(path).items():
            results[f"{name} ({place})" if name in results else name] = result
    if not 2 <= len(results) <= RESULTS_MAX:
        raise InputError(f"compare takes from 2 to {RESULTS_MAX} results, not {len(results)}")
    if report:
        subtitle = " against ".join(results)
        Page("esplane compare", subtitle, comparison.sections(results)).write(report)
    terminal.show(comparison.summary(results))
