"""The local app, for `flask run`."""

from groundglass.web import create_app

app = create_app()
