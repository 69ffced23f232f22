"""`groundglass users`. The database's libraries are imported only once a subcommand runs."""

import sys
from typing import TYPE_CHECKING

import click

from groundglass.settings import read_settings

if TYPE_CHECKING:
    from groundglass.records.database import Database

name_argument = click.argument("name")


def open_database() -> "Database":
    from groundglass.records.database import Database

    return Database(read_settings().database_url.get_secret_value())


def _password() -> str:
    """Never an argument, which other users of the machine could see."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))


@click.group()
def users() -> None:
    """Manage the deployed app's accounts. A password is asked for, or read from a pipe."""


@users.command()
@name_argument
@click.option("--role", default="clinician", show_default=True, type=click.Choice(["clinician", "admin"]))
def add(name: str, role: str) -> None:
    """Make an account."""
    from groundglass.records import accounts

    accounts.add(open_database(), name, _password(), role)
    click.echo(f"Added the {role} {accounts.plain(name)}.")


@users.command()
@name_argument
def disable(name: str) -> None:
    """Shut an account out at once. Its readings stay."""
    from groundglass.records import accounts

    accounts.set_disabled(open_database(), name, True)
    click.echo(f"Disabled {name}. Its logins and tokens have ended.")


@users.command()
@name_argument
def enable(name: str) -> None:
    """Let a disabled account log in again."""
    from groundglass.records import accounts

    accounts.set_disabled(open_database(), name, False)
    click.echo(f"Enabled {name}.")


@users.command()
@name_argument
def reset(name: str) -> None:
    """Set a new password, and lift the throttle on wrong ones."""
    from groundglass.records import accounts, audit, throttle

    accounts.set_password(database := open_database(), audit.OPERATOR, name, _password())
    throttle.forgive(database, accounts.plain(name))
    click.echo(f"Set the password of {name}. Its logins and tokens have ended.")


@users.command("list")
def list_accounts() -> None:
    """Show the accounts and their tokens."""
    from groundglass.records import accounts, credentials

    for account in accounts.everyone(database := open_database()):
        click.echo(f"{account.name}  {account.role}{'  disabled' * account.disabled}")
        for token in credentials.tokens_of(database, account.name):
            click.echo(f"  token {token.id}  last used {token.used:%Y-%m-%d}  {token.label}")


@users.command()
@name_argument
@click.option("--label", default="", help="What it is for.")
def token(name: str, label: str) -> None:
    """Print a new API token. It cannot be shown again."""
    from groundglass.records import audit, credentials

    click.echo(credentials.issue(open_database(), audit.OPERATOR, name, credentials.TOKEN, label))


@users.command()
@name_argument
@click.argument("number", type=click.IntRange(1, 2**31 - 1))
def revoke(name: str, number: int) -> None:
    """End a token, by its number in the list."""
    from groundglass.records import audit, credentials

    credentials.end(open_database(), audit.OPERATOR, name, number)
    click.echo(f"Revoked token {number}.")
