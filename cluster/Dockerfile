# The image for the head, the workers and Dask. From the repository's root:
#   docker build -f cluster/Dockerfile -t fen_dist:0.1.0 .
# The Linux wheel of torch brings its own CUDA libraries, so a GPU host needs only NVIDIA's driver, 580
# or later, and its container toolkit.
FROM python:3.11-slim

# KubeRay's health probes call wget. The launcher's head reaches its workers by ssh and rsync.
# solver.compile needs the compilers.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/fen_dist
RUN pip install --no-cache-dir --constraint /opt/fen_dist/constraints.txt "/opt/fen_dist[s3]"

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# The launcher puts the token in the HOME that it reads here.
ENV HOME=/home/ray
# What NVIDIA's runtime is to mount of the driver.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=/usr/local/nvidia/bin:$PATH
ENV RAY_USAGE_STATS_ENABLED=0 PYTHONUNBUFFERED=1
CMD ["python", "-m", "fen_dist.train"]
