package health

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// A grpcCheck calls the standard service, grpc.health.v1.Health.
type grpcCheck struct {
	on      bool
	service string
	// status, unless 0, is an error that counts as healthy.
	status int
}

func (g grpcCheck) fillIn(request *httpd.OwnRequest) {
	var message []byte
	if g.service != "" {
		const firstFieldAsText = 0x0a
		message = append(binary.AppendUvarint([]byte{firstFieldAsText}, uint64(len(g.service))), g.service...)
	}
	request.Method = "POST"
	request.Target = "/grpc.health.v1.Health/Check"
	request.Body = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request.Fields.Add(header.ContentType, "application/grpc")
	request.Fields.Add(header.TE, "trailers")
}

func (g grpcCheck) test(_ *session.Session, resp *relay.Response, body []byte) error {
	// After the frame's five bytes, the first field is the number 1.
	const frame, serving = 5, "\x08\x01"
	status, found := resp.Trailer.Named("grpc-status")
	if !found {
		status, _ = resp.Header.Named("grpc-status")
	}
	switch {
	case resp.Status != httpd.StatusOK:
		return fmt.Errorf("its status is %d", resp.Status)
	case g.status != 0 && status == strconv.Itoa(g.status):
		return nil
	case status != "0":
		return fmt.Errorf(`its grpc-status is "%s"`, status)
	case len(body) < frame || body[0] != 0 || !strings.HasPrefix(string(body[frame:]), serving):
		return errors.New("it is not SERVING")
	}
	return nil
}
