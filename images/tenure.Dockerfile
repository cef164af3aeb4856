# The static binary alone: for the witness, for `tenure copy`, and for a controller that needs no ClusterLabs agent.
FROM scratch
COPY tenure /tenure
USER 65532:65532
ENTRYPOINT ["/tenure"]
