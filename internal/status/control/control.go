// Package control is the Unix socket through which commands talk to a running server.
//
// The supervisor binds it and the worker serves it. Each connection carries
// one JSON request and its answer. The file's mode is the only guard.
package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"warmline/internal/status"
)

const (
	// Timeout is long enough for the report of a very large server.
	Timeout        = 10 * time.Second
	maxRequestSize = 64 << 10
)

// An Action is what a request asks for.
type Action string

// The actions. The last three work only once the supervisor is gone.
const (
	// Report asks for a report, after the change that the request's Drain describes, if any.
	Report Action = ""
	// Supervision asks for that part of the report alone, which needs nothing of the loops.
	Supervision Action = "supervision"
	Quit        Action = "quit"
	Stop        Action = "stop"
	// HandOver gives the connection to [Worker.HandOver].
	HandOver Action = "hand_over"
)

// A Request is what a command sends.
type Request struct {
	Action Action `json:"action,omitempty"`
	Drain  *Drain `json:"drain,omitempty"`
}

// A Drain takes a server out of an upstream, or with Undo puts it back.
type Drain struct {
	// Upstream is "" for all of them.
	Upstream string `json:"upstream"`
	Server   string `json:"server"`
	Undo     bool   `json:"undo"`
}

// An Answer has an error, or what was asked for.
type Answer struct {
	Error string `json:"error,omitempty"`
	// Addresses are those that a Drain applied to.
	Addresses   []string            `json:"addresses,omitempty"`
	Report      *status.Report      `json:"report,omitempty"`
	Supervision *status.Supervision `json:"supervision,omitempty"`
}

// A Worker carries requests out.
type Worker interface {
	Report() *status.Report
	Supervision() status.Supervision
	Drain(upstream, server string, drained bool) (addresses []string, err error)
	// Stop begins to end a worker whose supervisor is gone. how is Quit or Stop.
	Stop(how Action) error
	// HandOver gives such a worker's listeners to a new supervisor.
	HandOver(*net.UnixConn)
}

// Serve reads a connection's request, carries it out and closes the connection.
func Serve(conn *net.UnixConn, w Worker) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(Timeout))
	var request Request
	var answer Answer
	err := json.NewDecoder(io.LimitReader(conn, maxRequestSize)).Decode(&request)
	switch {
	case err != nil:
	case request.Action == HandOver:
		w.HandOver(conn)
		return
	default:
		answer, err = carryOut(request, w)
	}
	if err != nil {
		answer = Answer{Error: status.Printable(err.Error())}
	}
	_ = json.NewEncoder(conn).Encode(answer) // the client may have left
}

func carryOut(request Request, w Worker) (answer Answer, err error) {
	switch request.Action {
	case Report:
		if d := request.Drain; d != nil {
			answer.Addresses, err = w.Drain(d.Upstream, d.Server, !d.Undo)
		}
		if err == nil {
			answer.Report = w.Report()
		}
	case Supervision:
		answer.Supervision = new(w.Supervision())
	case Quit, Stop:
		err = w.Stop(request.Action)
	default:
		err = fmt.Errorf(`unknown action "%s"`, request.Action)
	}
	return answer, err
}

// ErrNoAnswer means that the socket is there, but that no worker answered in time.
var ErrNoAnswer = errors.New("the worker gave no answer")

// Send sends a request to the socket at path, and returns the connection for its answer.
func Send(path string, request Request, timeout time.Duration) (*net.UnixConn, error) {
	conn, err := dial(path)
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(request) // it holds only strings and booleans
	_ = conn.SetDeadline(time.Now().Add(timeout))
	_, err = conn.Write(text)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	return conn, nil
}

// Ask sends a request to the socket at path, and waits for the answer.
func Ask(path string, request Request, timeout time.Duration) (*Answer, error) {
	conn, err := Send(path, request, timeout)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	answer := new(Answer)
	err = json.NewDecoder(conn).Decode(answer)
	if err != nil {
		return nil, fmt.Errorf("%w (%w); see the error log", ErrNoAnswer, err)
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return answer, nil
}
