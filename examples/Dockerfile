# Holds one example's program. Build it in a folder that has that, compiled with CGO_ENABLED=0.
FROM scratch
ARG PROGRAM
COPY ${PROGRAM} /${PROGRAM}
USER 65532:65532
