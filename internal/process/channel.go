package process

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/engine"
)

type orderKind int

const (
	orderLoad orderKind = iota
	orderReopen
	orderDrain
	orderControl // its one listener is the control socket
)

// An order goes from the supervisor to the worker, with a descriptor for each of Listeners and then of Logs.
type order struct {
	Kind      orderKind
	Worker    workerSpec
	Snapshot  *snapshot
	Listeners []engine.SocketID
	Logs      []string
	// Grace is how long a draining worker waits for an idle client's next request.
	Grace time.Duration
}

// The worker answers each order with one of these bytes, and says nothing else.
const (
	replyDone   = 'y'
	replyFailed = 'n'
)

const (
	// descriptorBatch stays under the kernel's limit for one message.
	descriptorBatch = 200
	// orderTimeout is how long the supervisor waits for a worker that seems stuck.
	orderTimeout = time.Minute
)

var errRefused = errors.New("the worker could not take the configuration; its log says why")

// A channel is one end of the socket pair.
type channel struct{ conn *net.UnixConn }

func openChannel(f *os.File) (channel, error) {
	defer func() { _ = f.Close() }() // FileConn has its own copy
	conn, err := net.FileConn(f)
	unixConn, _ := conn.(*net.UnixConn)
	if err == nil && unixConn == nil {
		err = unix.ENOTSOCK
	}
	return channel{unixConn}, err
}

// give sends an order and waits for the reply.
func (c channel) give(o *order, fds []int) error {
	var body bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&body).Encode(o), c.conn.SetDeadline(time.Now().Add(orderTimeout))); err != nil {
		return err
	}
	if _, err := c.conn.Write(append(binary.NativeEndian.AppendUint64(nil, uint64(body.Len())), body.Bytes()...)); err != nil {
		return err
	}
	for batch := range slices.Chunk(fds, descriptorBatch) {
		if _, _, err := c.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(batch...), nil); err != nil {
			return err
		}
	}
	var reply [1]byte
	if _, err := io.ReadFull(c.conn, reply[:]); err != nil || reply[0] == replyDone {
		return err
	}
	return errRefused
}

// take receives an order. It has fewer descriptors than it names if the worker had no room for them.
func (c channel) take() (*order, []int, error) {
	var size uint64
	if err := binary.Read(c.conn, binary.NativeEndian, &size); err != nil {
		return nil, nil, err
	}
	body, o := make([]byte, size), new(order)
	if _, err := io.ReadFull(c.conn, body); err != nil {
		return nil, nil, err
	}
	err := gob.NewDecoder(bytes.NewReader(body)).Decode(o)
	var fds []int
	control := make([]byte, unix.CmsgSpace(4*descriptorBatch))
	for left := len(o.Listeners) + len(o.Logs); err == nil && left > 0; left -= descriptorBatch {
		var n int
		_, n, _, _, err = c.conn.ReadMsgUnix(make([]byte, 1), control)
		messages, _ := unix.ParseSocketControlMessage(control[:max(n, 0)])
		for i := range messages {
			batch, _ := unix.ParseUnixRights(&messages[i])
			fds = append(fds, batch...)
		}
	}
	return o, fds, err
}

func (c channel) reply(done bool) {
	answer := []byte{replyFailed}
	if done {
		answer[0] = replyDone
	}
	_, _ = c.conn.Write(answer) // the next read finds out that the supervisor is gone
}
