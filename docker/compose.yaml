# LOGDIR=/path/to/logs docker compose -f docker/compose.yaml up; the URL with its token is in the output.
services:
  dashboard:
    image: tfinspect
    build: { context: .., dockerfile: docker/Dockerfile, target: slim }
    user: "${RUN_AS:-1000:1000}"
    # The container has a loopback of its own, so no user of the host reaches TensorBoard's fast loader.
    command: [serve, --logdir, /logs, --bind_all, --port, "6007", --fast-tensorboard]
    environment: [TFINSPECT_TOKEN, TMPDIR=/var/tmp]
    ports: ["${PUBLISH_ON:-127.0.0.1}:${PORT:-6007}:6007"]
    volumes:
      - "${LOGDIR:?Set LOGDIR to the absolute path of the logs}:/logs:ro"
      # For the cache on disk, and for a profile that is too large for memory.
      - /var/tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 3s
    restart: unless-stopped

  # docker compose -f docker/compose.yaml run --rm train run --logdir /logs/first train.py
  train:
    profiles: [train]
    image: tfinspect-gpu
    build: { context: .., dockerfile: docker/Dockerfile, target: gpu }
    user: "${RUN_AS:-1000:1000}"
    volumes:
      - "${LOGDIR:?Set LOGDIR to the absolute path of the logs}:/logs"
      - "${WORKSPACE:-..}:/workspace"
    read_only: true
    tmpfs: ["/tmp:exec,mode=1777"]
    shm_size: 2g
    # For CUPTI, where the driver keeps profiling to administrators. It has effect only with RUN_AS=0.
    cap_add: [SYS_ADMIN]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
