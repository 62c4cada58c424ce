package otel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"warmline/internal/wire/otlp"
)

const (
	// callTimeout limits one export, with its connection.
	callTimeout = 10 * time.Second
	// maxAnswer limits each of the collector's header and body.
	maxAnswer = 64 << 10
)

// A collector takes spans over gRPC. One unary call needs no more than an HTTP/2 client.
type collector struct {
	url       string
	header    http.Header
	transport *http.Transport
}

func newCollector(s *exportSettings) *collector {
	network, address := "tcp", s.endpoint.String()
	target := url.URL{Scheme: "http", Host: address, Path: otlp.ExportMethod}
	if s.endpoint.Path != "" {
		network = "unix"
		address = s.endpoint.Path
		target.Host = "localhost"
	}
	transport := &http.Transport{
		Protocols: new(http.Protocols),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: callTimeout}).DialContext(ctx, network, address)
		},
		TLSHandshakeTimeout:    callTimeout,
		MaxResponseHeaderBytes: maxAnswer,
		MaxConnsPerHost:        1,
		DisableCompression:     true,
		// A connection that has died silently is given up. gRPC servers object to pings on an idle one, so that closes first.
		IdleConnTimeout: 3 * callTimeout,
		HTTP2:           &http.HTTP2Config{SendPingTimeout: 5 * callTimeout, WriteByteTimeout: callTimeout},
	}
	transport.Protocols.SetUnencryptedHTTP2(!s.secure)
	transport.Protocols.SetHTTP2(s.secure)
	if s.secure {
		target.Scheme = "https"
	}
	if s.trusted != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(s.trusted))
	}
	header := http.Header{"User-Agent": {s.source.Program + "/" + s.source.Version}}
	maps.Copy(header, s.header)
	header.Set("Content-Type", "application/grpc")
	header.Set("TE", "trailers")
	return &collector{url: target.String(), header: header, transport: transport}
}

func (c *collector) export(ctx context.Context, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = c.header
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return err
	}
	return callError(response)
}

func callError(response *http.Response) error {
	// A call that fails at once has its status in the header.
	field := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	switch code := field("Grpc-Status"); code {
	case "0":
		return nil
	case "":
		return errors.New("it answered " + response.Status + " without a gRPC status; is this its port for OTLP over gRPC?")
	default:
		return fmt.Errorf("it answered with gRPC status %.8s, %.200q", code, field("Grpc-Message"))
	}
}

func (c *collector) close() { c.transport.CloseIdleConnections() }
