FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY packaging/notices packaging/
ARG TARGETARCH
ARG VERSION=0.0.0-dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /out/warmline \
      -ldflags "-s -w -X warmline/internal/process.Version=$VERSION" ./cmd/warmline \
    && CGO_ENABLED=0 GOARCH=$TARGETARCH packaging/notices >/out/THIRD-PARTY-NOTICES \
    && mkdir /out/state

FROM scratch
COPY --from=build /out/warmline /usr/sbin/warmline
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/doc/ca-certificates/copyright /usr/share/doc/ca-certificates/
COPY --from=build /out/THIRD-PARTY-NOTICES /usr/share/doc/warmline/
COPY LICENSE /usr/share/doc/warmline/copyright
COPY --from=build --chown=65532:65532 /out/state /var/lib/warmline
COPY conf/ packaging/image/nginx.conf /etc/warmline/
COPY packaging/image/default.conf /etc/warmline/conf.d/
USER 65532:65532
EXPOSE 8080
STOPSIGNAL SIGQUIT
ENTRYPOINT ["/usr/sbin/warmline"]
CMD ["-p", "/var/lib/warmline", "-c", "/etc/warmline/nginx.conf", "-e", "stderr", "-g", "daemon off;"]
