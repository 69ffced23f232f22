FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 \
    GROUNDGLASS_CACHE=/var/cache/groundglass \
    GROUNDGLASS_MODEL_STORE=/models
WORKDIR /app

COPY requirements.txt .
RUN pip install --requirement requirements.txt \
    && useradd --create-home --uid 10001 groundglass \
    && install -d -o groundglass "$GROUNDGLASS_CACHE" "$GROUNDGLASS_MODEL_STORE"

COPY wsgi.py gunicorn.conf.py ./
COPY groundglass groundglass
COPY templates templates
COPY static static
COPY model_store model_store

USER 10001
# Converts the bundled models now, so that a container starts without TensorFlow.
RUN python -c "from groundglass.web import create_app; create_app()"

EXPOSE 8000
CMD ["gunicorn", "--bind", "0.0.0.0:8000", "wsgi:app"]
