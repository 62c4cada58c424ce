package browser

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"warmline/test/scenario"
)

// A link is the DevTools protocol over a pair of pipes: JSON messages, each ended by a NUL.
type link struct {
	commands io.Writer
	replies  chan message
	lastID   int

	mu     sync.Mutex
	errors []string
}

type message struct {
	ID        int             `json:"id,omitempty"`
	SessionID string          `json:"sessionId,omitempty"`
	Method    string          `json:"method,omitempty"`
	Params    json.RawMessage `json:"params,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     json.RawMessage `json:"error,omitempty"`
}

func newLink(commands io.Writer, replies io.Reader) *link {
	l := &link{commands: commands, replies: make(chan message, 1)}
	go l.read(bufio.NewReader(replies))
	return l
}

func (l *link) read(r *bufio.Reader) {
	defer close(l.replies)
	for text, err := r.ReadBytes(0); err == nil; text, err = r.ReadBytes(0) {
		var m message
		if json.Unmarshal(text[:len(text)-1], &m) != nil {
			return
		}
		if m.ID != 0 {
			l.replies <- m
		} else if m.isConsoleError() {
			l.mu.Lock()
			l.errors = append(l.errors, string(m.Params))
			l.mu.Unlock()
		}
	}
}

func (m *message) isConsoleError() bool {
	var event struct {
		Type  string
		Entry struct{ Level string }
	}
	_ = json.Unmarshal(m.Params, &event) // other events have other shapes
	return m.Method == "Runtime.exceptionThrown" || m.Method == "Runtime.consoleAPICalled" && event.Type == "error" ||
		m.Method == "Log.entryAdded" && event.Entry.Level == "error"
}

func (l *link) consoleErrors() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.errors)
}

func (l *link) call(session, method, params string) (json.RawMessage, error) {
	l.lastID++
	text, err := json.Marshal(message{ID: l.lastID, SessionID: session, Method: method, Params: json.RawMessage(params)})
	if err != nil {
		return nil, err
	}
	_, err = l.commands.Write(append(text, 0))
	if err != nil {
		return nil, err
	}
	for timeout := time.After(2 * scenario.Patience); ; {
		select {
		case reply, alive := <-l.replies:
			switch {
			case !alive:
				return nil, errors.New("the browser has exited")
			case reply.ID != l.lastID:
			case reply.Error != nil:
				return nil, fmt.Errorf("the browser says %s", reply.Error)
			default:
				return reply.Result, nil
			}
		case <-timeout:
			return nil, errors.New("the browser does not answer")
		}
	}
}
