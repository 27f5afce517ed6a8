# From the repository's root: docker build -f deploy/Dockerfile -t sexton:0.1.0 .
# "make image" gives the same, with no container engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=dev
RUN go run ./deploy/image -root /out -arch "$TARGETARCH" -version "$VERSION"

FROM scratch
COPY --from=build /out/LICENSE /LICENSE
COPY --from=build /out/etc /etc
COPY --from=build /out/usr /usr
COPY --from=build --chown=65532:65532 /out/var /var
ENV PATH=/usr/local/bin SEXTON_DATA_DIR=/var/lib/sexton
# A number, since runAsNonRoot cannot check a name.
USER 65532:65532
EXPOSE 8470
ENTRYPOINT ["sexton"]
CMD ["--help"]
