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

EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["hbandit"]
CMD ["serve", "--host", "0.0.0.0"]
