# docker compose -f docker-compose.yml -f deploy/compose.gpu.yml up
# Needs the NVIDIA Container Toolkit on the host.
services:
  worker:
    environment:
      LOBEWISE_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
