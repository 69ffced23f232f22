# Flask would otherwise prefer wsgi.py.
FLASK_APP=app
