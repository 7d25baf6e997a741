# One target per service: gateway, jobs, searcher, trainer, and orthanc for the trial PACS.
# Packages come from deploy/locks, in layers before the source, so a change to it fetches nothing.

FROM python:3.14-bookworm AS venv
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

FROM venv AS builder
COPY deploy/locks/build.txt /build.txt
RUN pip install --no-cache-dir --no-deps -r /build.txt

# pydensecrf2 asks for a Cython that is too old for this Python, so it is built with ours.
FROM builder AS crf
COPY deploy/locks/serving.txt /lock.txt
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /crf -c /lock.txt pydensecrf2

FROM venv AS serving-packages
COPY --from=crf /crf /crf
COPY deploy/locks/serving.txt /lock.txt
RUN pip install --no-cache-dir --no-deps --find-links /crf -r /lock.txt

FROM venv AS trainer-packages
ARG RUNTIME=gpu
# Only torch's build for a CPU comes from this index. Leave it empty if pip's own has that build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY --from=crf /crf /crf
COPY deploy/locks/trainer-${RUNTIME}.txt /lock.txt
RUN sed -n '/+cpu$/p' /lock.txt > /cpu.txt \
    && pip install --no-cache-dir --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} -r /cpu.txt \
    && pip install --no-cache-dir --no-deps --find-links /crf -r /lock.txt

FROM builder AS wheel
COPY . /src
RUN pip wheel --no-cache-dir --no-deps --no-index --no-build-isolation --wheel-dir /wheel /src

FROM python:3.14-slim-bookworm AS base
# A new volume takes its owner and mode from the folder that it is first mounted on.
RUN useradd --uid 10001 --create-home segwright \
    && install -d -o segwright -g segwright -m 700 /workspace /workspace/models /secrets /orthanc
ENV PATH=/opt/venv/bin:$PATH SEGWRIGHT_HOME=/workspace PYTHONUNBUFFERED=1
WORKDIR /home/segwright

FROM base AS serving
COPY --from=serving-packages /opt/venv /opt/venv
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir --no-deps --no-index /wheel/*.whl
USER 10001

FROM serving AS jobs
CMD ["segwright", "worker", "--queue", "jobs"]

FROM serving AS searcher
CMD ["segwright", "searcher"]

FROM base AS trainer
COPY --from=trainer-packages /opt/venv /opt/venv
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir --no-deps --no-index /wheel/*.whl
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
