package process

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"warmline/internal/engine"
	"warmline/internal/status"
	"warmline/internal/wire/escape"
)

type orderKind int

const (
	orderLoad orderKind = iota
	orderReopen
	orderDrain
	orderControl // its one listener is the control socket
	orderSupervision
)

// An order goes from the supervisor to the worker, with a descriptor for each of Listeners and then of Logs.
type order struct {
	Kind     orderKind
	Snapshot *snapshot
	// Files names the snapshot's files. The text of each follows the order as a message.
	Files     []string
	Listeners []engine.SocketID
	Logs      []string
	// Grace is how long a draining worker waits for an idle client's next request.
	Grace       time.Duration
	Supervision status.Supervision
}

const (
	// orderTimeout is how long the supervisor waits for a worker that seems stuck.
	orderTimeout = time.Minute
	maxRefusal   = 4096
)

// A refusal is the worker's reason for not carrying an order out. It is only ever shown.
type refusal string

func (r refusal) Error() string { return string(r) }

// A channel is one end of the socket pair. The worker answers each order with a refusal, or an empty one, and says nothing else.
type channel struct{ conn *net.UnixConn }

func openChannel(fd int) (channel, error) {
	conn, err := unixConn(fd)
	return channel{conn}, err
}

func (c channel) writeMessage(body []byte) error {
	message := net.Buffers{binary.NativeEndian.AppendUint32(nil, uint32(len(body))), body}
	_, err := message.WriteTo(c.conn)
	return err
}

func (c channel) readMessage(limit uint32) ([]byte, error) {
	var size uint32
	if err := binary.Read(c.conn, binary.NativeEndian, &size); err != nil {
		return nil, err
	}
	if size > limit {
		return nil, errors.New("the message is too long")
	}
	body := make([]byte, size)
	_, err := io.ReadFull(c.conn, body)
	return body, err
}

// send sends an order and waits for the reply.
func (c channel) send(o *order, fds []int) error {
	if o.Snapshot != nil {
		o.Files = slices.Collect(maps.Keys(o.Snapshot.files))
	}
	var body bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&body).Encode(o), c.conn.SetDeadline(time.Now().Add(orderTimeout))); err != nil {
		return err
	}
	if err := c.writeMessage(body.Bytes()); err != nil {
		return err
	}
	for _, path := range o.Files {
		if err := c.writeMessage(o.Snapshot.files[path]); err != nil {
			return err
		}
	}
	if err := sendDescriptors(c.conn, fds); err != nil {
		return err
	}
	reason, err := c.readMessage(maxRefusal)
	if err != nil || len(reason) == 0 {
		return err
	}
	return refusal(escape.AppendPrintable(nil, string(reason)))
}

// receive receives an order. It has fewer descriptors than it names if the worker had no room for them.
func (c channel) receive() (*order, []int, error) {
	body, err := c.readMessage(1<<32 - 1)
	if err != nil {
		return nil, nil, err
	}
	o := new(order)
	err = gob.NewDecoder(bytes.NewReader(body)).Decode(o)
	if err != nil {
		return nil, nil, err
	}
	if o.Snapshot != nil {
		o.Snapshot.files = map[string][]byte{}
	}
	for _, path := range o.Files {
		o.Snapshot.files[path], err = c.readMessage(maxFileSize)
		if err != nil {
			return nil, nil, err
		}
	}
	fds, err := receiveDescriptors(c.conn, len(o.Listeners)+len(o.Logs))
	return o, fds, err
}

func (c channel) reply(failure error) {
	var reason []byte
	if failure != nil {
		reason = []byte(failure.Error())
	}
	_ = c.writeMessage(reason[:min(len(reason), maxRefusal)]) // the next read finds out that the supervisor is gone
}
