FROM python:3.11-slim-bookworm AS build

# 1 adds CUDA, for `docker run --gpus all`.
ARG GPU=0
ENV PATH=/opt/groundglass/venv/bin:$PATH \
    GROUNDGLASS_CACHE=/opt/groundglass/cache
WORKDIR /opt/source

COPY requirements.txt requirements-gpu.txt ./
RUN python3 -m venv /opt/groundglass/venv \
    && if [ "$GPU" = 1 ]; then pins=requirements-gpu.txt; else pins=requirements.txt; fi \
    && pip install --no-cache-dir --no-deps --requirement "$pins"

COPY . .
# Loading the bundled models converts them, so that a container starts without TensorFlow.
RUN pip install --no-cache-dir --no-deps . \
    && python -P -c "from groundglass.web import create_app; create_app()" \
    && mkdir /opt/groundglass/data


FROM python:3.11-slim-bookworm

ENV PATH=/opt/groundglass/venv/bin:$PATH \
    HOME=/data \
    PORT=8000 \
    GROUNDGLASS_CACHE=/opt/groundglass/cache \
    GROUNDGLASS_MODEL_STORE=/data/models \
    GROUNDGLASS_DATABASE_URL=sqlite:////data/records.sqlite3 \
    GROUNDGLASS_PACS_SPOOL=/data/spool
WORKDIR /opt/groundglass

COPY --from=build /opt/groundglass/venv /opt/groundglass/venv
COPY --from=build --chown=10001:10001 /opt/groundglass/cache /opt/groundglass/cache
COPY --from=build --chown=10001:10001 /opt/groundglass/data /data
COPY wsgi.py gunicorn.conf.py ./

USER 10001:10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=120s --timeout=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT'])); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
# gunicorn listens on every interface at $PORT.
CMD ["gunicorn", "wsgi:app"]
