# From the repository's root: docker build -f deploy/Dockerfile -t sexton:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/sexton \
      -ldflags "-s -w -X github.com/sexton-hq/sexton/internal/cli.version=$VERSION" ./cmd/sexton
# The group may write, so any user ID works together with group 65532.
RUN install -d -m 0770 /out/lib/sexton

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/lib /var/lib
COPY --from=build /out/sexton /usr/local/bin/
COPY LICENSE /
ENV PATH=/usr/local/bin SEXTON_DATA_DIR=/var/lib/sexton
# A number, since runAsNonRoot cannot check a name.
USER 65532:65532
EXPOSE 8470
ENTRYPOINT ["sexton"]
CMD ["--help"]
