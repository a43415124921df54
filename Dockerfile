FROM python:3.15-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
RUN python -m venv /opt/highdraw \
    && /opt/highdraw/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.15-slim
COPY --from=build /opt/highdraw /opt/highdraw
RUN useradd --uid 10001 --create-home highdraw && install -d -m 0700 -o highdraw -g highdraw /data
ENV PATH=/opt/highdraw/bin:$PATH HIGHDRAW_DATA_DIR=/data
USER highdraw
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=20s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=3); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
CMD ["highdraw", "serve", "--host", "0.0.0.0"]
