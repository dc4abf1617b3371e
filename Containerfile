# The same files as `forestay image` packs, made by the same code.
FROM docker.io/library/python:3.11-slim-bookworm AS build
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && python -m forestay.install.image.build /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["/usr/bin/forestay"]
