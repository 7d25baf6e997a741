# One target per service: gateway, jobs, searcher, trainer, and orthanc for the trial PACS.

FROM python:3.11-bookworm AS serving-build
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
COPY . /src
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src[cpu,crf]"

FROM python:3.11-bookworm AS trainer-build
ARG RUNTIME=gpu
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
RUN pip install --no-cache-dir torch==2.13.0
COPY . /src
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src[train,crf,${RUNTIME}]"

FROM python:3.11-slim-bookworm AS base
# A new volume takes its owner and mode from the folder that it is first mounted on.
RUN useradd --uid 10001 --create-home segwright \
    && install -d -o segwright -g segwright -m 700 /workspace /workspace/models /secrets /orthanc
ENV PATH=/opt/venv/bin:$PATH SEGWRIGHT_HOME=/workspace PYTHONUNBUFFERED=1
WORKDIR /home/segwright

FROM base AS serving
COPY --from=serving-build /opt/venv /opt/venv
USER 10001

FROM serving AS jobs
CMD ["segwright", "worker", "--queue", "jobs"]

FROM serving AS searcher
CMD ["segwright", "searcher"]

FROM base AS trainer
COPY --from=trainer-build /opt/venv /opt/venv
USER 10001
CMD ["segwright", "worker", "--queue", "training"]

FROM base AS orthanc
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends orthanc orthanc-dicomweb \
    && rm -rf /var/lib/apt/lists/*
USER 10001
CMD ["Orthanc", "/orthanc/orthanc.json"]

FROM serving AS gateway
EXPOSE 8000
CMD ["segwright", "serve", "--host", "0.0.0.0", "--no-link"]
