"""What all commands share: errors without tracebacks, progress, and plain tables."""

import json
import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from embedjit.display import show_progress
from embedjit.errors import EmbedjitError, UnknownKeyError
from embedjit.keys import printable


class Command(click.Command):
    """Passes on only the options that the user gave, so each default lives in the library alone."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(click.Option(["-q", "--quiet"], is_flag=True, help="Show no progress or messages."))

    def invoke(self, ctx: click.Context) -> Any:
        loud = not ctx.params.pop("quiet")
        given = {name: value for name, value in ctx.params.items() if _was_given(ctx, name)}
        try:
            with show_progress(loud, loud) as ctx.meta["bar"]:
                return self.callback(**given)  # type: ignore[misc]
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(where + str(error.strerror or error))) from None
        except (EmbedjitError, UnknownKeyError) as error:
            raise click.ClickException(printable(error)) from None
        except MemoryError:
            raise click.ClickException("Out of memory. Raise --min-count, or lower --dim or --window.") from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


def _was_given(ctx: click.Context, name: str) -> bool:
    return ctx.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT and ctx.params[name] != ()


def command(function: Callable[..., Any]) -> click.Command:
    return click.command(cls=Command)(function)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def take(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Removes and returns those of the named options that were given."""
    return {name: options.pop(name) for name in names if name in options}


def refuse(options: Iterable[str], reason: str) -> None:
    """An option that can have no effect is a mistake, and is never ignored."""
    flags = {param.name: param.opts[-1] for param in click.get_current_context().command.params}
    if given := [flags.get(name, name) for name in options]:
        raise EmbedjitError(f"{', '.join(given)} cannot apply: {reason}.")


def say(text: str) -> None:
    click.get_current_context().meta["bar"].close()
    click.echo(text)


def show(rows: Sequence[dict[str, Any]], as_json: bool = False, header: bool = True) -> None:
    """Prints rows as JSON, or as aligned columns."""
    if as_json:
        return say(json.dumps(rows))
    names = list(rows[0]) if rows else []
    lines = [[printable(name) for name in names]] * header + [[cell(row[name]) for name in names] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*lines)]
    numeric = [name != "key" and any(type(row[name]) in (int, float) for row in rows) for name in names]
    for line in lines:
        gaps = [" " * (width - _width(text)) for text, width in zip(line, widths)]
        say("  ".join(gap + text if right else text + gap for text, gap, right in zip(line, gaps, numeric)).rstrip())


def cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else printable(value)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def short_names(paths: Sequence[str]) -> list[str]:
    names = [os.path.basename(path) for path in paths]
    return names if len(set(names)) == len(set(paths)) else list(paths)
