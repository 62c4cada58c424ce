// Package control is the Unix socket behind "warmline status" and "warmline drain".
//
// The supervisor binds it and the worker serves it. Each connection carries
// one JSON request and its answer. The file's mode is the only guard.
package control

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"warmline/internal/status"
)

const (
	timeout        = 30 * time.Second
	maxRequestSize = 64 << 10
)

// A Request asks for a report, after a change if Drain is set.
type Request struct {
	Drain *Drain `json:"drain,omitempty"`
}

// A Drain takes a server out of an upstream, or with Undo puts it back.
type Drain struct {
	Upstream string `json:"upstream"`
	Server   string `json:"server"`
	Undo     bool   `json:"undo"`
}

// An Answer has an error or a report.
type Answer struct {
	Error string `json:"error,omitempty"`
	// Addresses are those that a Drain applied to.
	Addresses []string       `json:"addresses,omitempty"`
	Report    *status.Report `json:"report,omitempty"`
}

// A Worker carries requests out.
type Worker interface {
	Report() *status.Report
	Drain(upstream, server string, drained bool) (addresses []string, err error)
}

// Serve answers requests until the listener is closed.
func Serve(listener net.Listener, w Worker) {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			go converse(conn, w)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(100 * time.Millisecond) // for a descriptor to come free
		}
	}
}

func converse(conn net.Conn, w Worker) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	var request Request
	var answer Answer
	err := json.NewDecoder(io.LimitReader(conn, maxRequestSize)).Decode(&request)
	if d := request.Drain; err == nil && d != nil {
		answer.Addresses, err = w.Drain(d.Upstream, d.Server, !d.Undo)
	}
	if err != nil {
		answer.Error = status.Printable(err.Error())
	} else {
		answer.Report = w.Report()
	}
	_ = json.NewEncoder(conn).Encode(answer) // the client may have left
}

// Ask sends a request to the socket at path.
func Ask(path string, request Request) (*Answer, error) {
	conn, err := dial(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	answer := new(Answer)
	if err = errors.Join(conn.SetDeadline(time.Now().Add(timeout)), json.NewEncoder(conn).Encode(request)); err == nil {
		err = json.NewDecoder(conn).Decode(answer)
	}
	switch {
	case err != nil:
		return nil, errors.New("the worker gave no answer: " + err.Error())
	case answer.Report == nil:
		return nil, errors.New(answer.Error)
	}
	return answer, nil
}
