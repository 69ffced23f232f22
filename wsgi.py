"""The deployed app, for `gunicorn wsgi:app`. gunicorn.conf.py loads the models in each worker."""

from groundglass.web.deployed import create_app

app = create_app()
