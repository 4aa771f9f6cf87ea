# One image serves the migration, the recovery job and the nodes. Build it from the top of a
# checkout:
#
#   docker build -f docs/examples/kubernetes/Dockerfile -t registry.example.com/hookrun:v1 .

FROM python:3.13-slim AS build
ARG EXTRAS=console,postgres
RUN python -m venv /opt/hookrun
COPY . /source
# Install your application here too, and name it with --app in recover.yaml and nodes.yaml.
RUN /opt/hookrun/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.13-slim
# Debian's packages to add, such as ffmpeg.
ARG PACKAGES=
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update \
        && apt-get install --yes --no-install-recommends $PACKAGES \
        && rm -rf /var/lib/apt/lists; \
    fi \
    && install -d -o 10001 -g 10001 /var/lib/hookrun
COPY --from=build /opt/hookrun /opt/hookrun
ENV PATH=/opt/hookrun/bin:$PATH HOOKCTL_HOME=/var/lib/hookrun/home
USER 10001:10001
CMD ["hookctl", "serve"]
