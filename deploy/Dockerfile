# One image serves every role. Build it from the repository's root.
FROM python:3.11-slim-bookworm AS build
# The default torch runs with or without a GPU. An index of CPU builds here saves several GB.
ARG PIP_EXTRA_INDEX_URL=""
WORKDIR /source
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY models models
COPY services services
COPY worker worker
COPY gateway gateway
COPY cli cli
RUN python -m venv /opt/lobewise \
    && /opt/lobewise/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# A new named volume takes its owner and mode from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home lobewise \
    && install -d -o lobewise -g lobewise -m 700 /data /cache \
    && install -d -o lobewise -g lobewise -m 755 /scrape
COPY --from=build /opt/lobewise /opt/lobewise
ENV PATH=/opt/lobewise/bin:$PATH \
    LOBEWISE_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib
USER 10001:10001
WORKDIR /home/lobewise
EXPOSE 8000 11112
CMD ["lobewise", "serve"]
