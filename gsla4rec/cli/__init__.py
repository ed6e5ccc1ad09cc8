"""The command line: its log on stderr, and its exit status. `commands` has the commands."""

import logging
from typing import Any

import click

from gsla4rec.cli.commands import COMMANDS
from gsla4rec.cli.printing import printable
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log

_CONTEXT = {"help_option_names": ["-h", "--help"]}


class _BadInput(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    """Exits with 2 for the user's input or settings, and with 1 for anything else."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(_paragraph(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:  # a full disk, say
            raise click.ClickException(_paragraph(error)) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(_paragraph(record.getMessage()), err=True)


def _paragraph(message: object) -> str:
    return "\n".join(printable(line) for line in str(message).split("\n") if line.strip())


@click.group(cls=_Group, commands=COMMANDS, context_settings=_CONTEXT)
@click.version_option(package_name="gsla4rec")
@click.option("--quiet", "-q", is_flag=True, help="Log warnings only.")
@click.pass_context
def main(context: click.Context, quiet: bool) -> None:
    """Turn click logs into a next-item recommender."""
    handler = _Stderr()
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    context.call_on_close(lambda: log.removeHandler(handler))
