# From the repository's root:
#   docker build -f docker/Dockerfile -t tfinspect .                    the dashboard
#   docker build -f docker/Dockerfile -t tfinspect-gpu --target gpu .   TensorFlow with CUDA, for `tfinspect run`
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3 tini \
 && rm -rf /var/lib/apt/lists/*
# Any user can write to /dev/shm, also where the root file system is read-only.
ENV PATH=/opt/tfinspect/bin:$PATH HOME=/dev/shm TMPDIR=/dev/shm PYTHONUNBUFFERED=1 LANG=C.UTF-8
# The cache on disk must not take up /dev/shm. Where /var/tmp is read-only, nothing is cached.
ENV TFINSPECT_CACHE_DIR=/var/tmp/tfinspect-cache

FROM python AS build
ENV TMPDIR=/tmp PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/requirements.lock
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3-venv \
 && python3 -m venv /opt/tfinspect
COPY . /source
ARG EXTRAS=s3,gcs
RUN pip install "/source[$EXTRAS]"

FROM build AS build-gpu
RUN pip install "tensorflow[and-cuda]"

FROM python AS gpu
COPY --from=build-gpu /opt/tfinspect /opt/tfinspect
# CUDA and CUPTI come as wheels, and the driver from the host. TensorFlow looks for CUPTI on the loader's path.
RUN ls -d /opt/tfinspect/lib/python3*/site-packages/nvidia/*/lib > /etc/ld.so.conf.d/cuda-wheels.conf && ldconfig
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility HOME=/tmp TMPDIR=/tmp
USER 1000:1000
WORKDIR /workspace
ENTRYPOINT ["tini", "--", "tfinspect"]
CMD ["run", "--logdir", "/logs", "train.py"]

FROM python AS slim
COPY --from=build /opt/tfinspect /opt/tfinspect
USER 1000:1000
EXPOSE 6007
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
  CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 6007); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# tini collects the processes that a killed TensorBoard leaves behind.
ENTRYPOINT ["tini", "-s", "--", "tfinspect"]
CMD ["serve", "--logdir", "/logs", "--bind_all", "--port", "6007"]
