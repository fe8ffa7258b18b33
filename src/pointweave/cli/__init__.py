"""The `pointweave` command. Each command imports what is heavy only when it runs, so that `--help` is instant."""

import gc
import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from pointweave.cli.compare import compare
from pointweave.cli.demo import demo
from pointweave.cli.evaluate import evaluate
from pointweave.cli.export import export
from pointweave.cli.inspect import inspect
from pointweave.cli.predict import predict
from pointweave.cli.reproduce import reproduce
from pointweave.cli.show import show
from pointweave.cli.suggest import suggest
from pointweave.cli.train import train
from pointweave.config.settings import explain
from pointweave.config.terms import UPRIGHT
from pointweave.errors import PointweaveError, blaming
from pointweave.terminal import plain_warnings, say, silence

app = App(
    name="pointweave",
    help="Classify 3D point clouds, segment them into parts, and label whole scenes.",
    help_epilogue="Every command takes --import MODULE, which makes the networks that MODULE registers known.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
_COMMANDS: dict[str, Callable[..., int | None]] = {
    "demo": demo,
    "inspect": inspect,
    "suggest": suggest,
    "train": train,
    "compare": compare,
    "eval": evaluate,
    "predict": predict,
    "show": show,
    "export": export,
    "reproduce": reproduce,
}
for position, (name, command) in enumerate(_COMMANDS.items()):
    app.command(command, name=name, sort_key=position)


def _with_axes_joined(arguments: Sequence[str]) -> list[str]:
    """In `--up -y`, the axis would be taken for an option."""
    joined: list[str] = []
    for word in arguments:
        if joined and joined[-1] in ("--up", "--gltf-up") and word in UPRIGHT:
            word = f"{joined.pop()}={word}"
        joined.append(word)
    return joined


def _after_imports(arguments: Sequence[str]) -> list[str]:
    """Import what `--import` names, from the current folder too, and return the other arguments."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--import", dest="modules", action="append", default=[])
    with blaming("--import", ArgumentError):
        found, others = parser.parse_known_args(arguments)
    for module in found.modules:
        sys.path.append(str(Path.cwd()))
        with blaming(f"--import {module}", ImportError, SyntaxError, TypeError, ValueError):
            import_module(module.removesuffix(".py"))
    return others


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        with plain_warnings():
            arguments = _after_imports(_with_axes_joined(sys.argv[1:] if arguments is None else arguments))
            status = app(arguments, exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
        return status
    except CycloptsError as error:
        say(f"Error: {explain(error.__cause__) if isinstance(error.__cause__, ValidationError) else error}")
        return 2
    except BrokenPipeError:  # As under `| head`: the reader has all that it wants.
        silence(sys.stdout)
        return 0
    except (PointweaveError, OSError) as error:
        say(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130


def run() -> int:
    """`main`, as a whole process. Collecting garbage among torch's modules is a fifth of a short command's time."""
    gc.set_threshold(100_000)
    status = main()
    if "triton" not in sys.modules:  # It would report what is frozen as leaked.
        gc.freeze()
    return status
