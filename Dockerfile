FROM python:3.11-slim-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
# hnswlib would otherwise be compiled for the build machine's processor alone.
ENV HNSWLIB_NO_NATIVE=1
COPY . /source
RUN python -m venv /opt/tagrel && /opt/tagrel/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[s3,video]'

FROM python:3.11-slim-trixie
# Backups need the client of the PostgreSQL version that docker-compose.yml runs.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 postgresql-client-17 wordnet-base wordnet-sense-index \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tagrel \
    && install -d -m 1777 -o tagrel -g tagrel /home/tagrel /home/tagrel/.cache
COPY --from=build /opt/tagrel /opt/tagrel
# Compose runs this as the owner of the photos, who may be any user. So the home is named here, and open to all.
ENV PATH=/opt/tagrel/bin:$PATH HOME=/home/tagrel
USER tagrel
WORKDIR /home/tagrel
CMD ["tagrel", "worker"]
