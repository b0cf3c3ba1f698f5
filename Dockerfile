FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
# hnswlib would otherwise be compiled for the build machine's processor alone.
ENV HNSWLIB_NO_NATIVE=1
COPY . /source
RUN python -m venv /opt/tagrel && /opt/tagrel/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[s3]'

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 wordnet-base wordnet-sense-index \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tagrel \
    && install -d -o tagrel -g tagrel /home/tagrel/.cache
COPY --from=build /opt/tagrel /opt/tagrel
ENV PATH=/opt/tagrel/bin:$PATH
USER tagrel
WORKDIR /home/tagrel
CMD ["tagrel", "worker"]
