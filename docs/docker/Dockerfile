# One image for the controller and its workers. Build it from the repository's root:
#   docker build -f docs/docker/Dockerfile .
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /tmp/piply/
COPY src /tmp/piply/src
RUN pip install --no-cache-dir '/tmp/piply[celery]' && rm -rf /tmp/piply

# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --create-home piply && install -d -o piply -g piply -m 700 /project /project/.piply
COPY --chown=piply:piply docs/docker/project /project

USER piply
WORKDIR /project
ENTRYPOINT ["piply"]
