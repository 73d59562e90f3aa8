# The old releases are pinned for x86-64 Linux, so Arm hosts emulate it.
# This image already holds make, g++, git and Python's headers.
FROM --platform=linux/amd64 python:3.11-bookworm
RUN useradd --create-home learner
USER learner
