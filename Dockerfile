FROM python:3.12-slim

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY hbalgo hbalgo
COPY service service
COPY migrations migrations
RUN pip install --no-cache-dir --constraint constraints.txt .

RUN useradd --create-home --uid 10001 hbandit
USER 10001
WORKDIR /home/hbandit
# The default database is a SQLite file here.
VOLUME /home/hbandit

EXPOSE 8000
# Docker passes its own proxy settings into containers, and a proxy cannot reach this loopback.
HEALTHCHECK --interval=5s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False, timeout=9).raise_for_status()"]
ENTRYPOINT ["hbandit"]
CMD ["serve", "--host", "0.0.0.0"]
