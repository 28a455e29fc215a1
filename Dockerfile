ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
COPY . /source
RUN python -m venv /opt/hedgerow
RUN /opt/hedgerow/bin/pip install --no-cache-dir "/source[mesh]"
# Only `hedgerow dev` uses the first, to fetch a control plane.
RUN /opt/hedgerow/bin/pip uninstall --yes py-rattler setuptools pip

# Nothing here runs a shell, or writes outside /tmp.
FROM ${PYTHON_IMAGE}
COPY --from=build /opt/hedgerow /opt/hedgerow
COPY container/manager /manager
ENV PATH=/opt/hedgerow/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 8080 8081 9443
ENTRYPOINT ["hedgerow"]
CMD ["help"]
