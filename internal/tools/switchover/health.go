package switchover

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"warmline/internal/status"
	"warmline/internal/status/control"
)

const healthPoll = 200 * time.Millisecond

// health returns what is wrong with the successor.
func (h *handover) health() error {
	switch {
	case !h.successor.alive():
		return errors.New("it has ended")
	case !h.successor.runs(h.program):
		return fmt.Errorf("the server started %s, and not %s", h.successor.program(), h.program)
	case len(h.successor.children()) == 0:
		return errors.New("it has no worker")
	case h.next == nginx:
		return nil
	}
	answer, err := control.Ask(h.old.control, control.Request{}, control.Timeout)
	if err != nil {
		return err
	}
	return judge(answer.Report)
}

func judge(r *status.Report) error {
	if r.Supervision.Crashes > 0 {
		return errors.New("its worker crashed")
	}
	for _, v := range r.Verdicts {
		if v.Severity == status.Critical {
			return fmt.Errorf("%s (%s)", status.Printable(v.Summary), status.Printable(v.Evidence))
		}
	}
	return nil
}

// A logTail is the place where a server's error log ended.
type logTail struct {
	path   string
	offset int64
}

// tailOf takes a descriptor's link in /proc. Anything but a file gives the zero value.
func tailOf(link string) logTail {
	info, err := os.Stat(link)
	if err != nil || !info.Mode().IsRegular() {
		return logTail{}
	}
	path, _ := os.Readlink(link)
	return logTail{path, info.Size()}
}

// news quotes the first of what was logged since.
func (t logTail) news() string {
	const most = 2000
	var text []byte
	if f, err := os.Open(t.path); err == nil {
		text, _ = io.ReadAll(io.NewSectionReader(f, t.offset, most))
		_ = f.Close()
	}
	if len(text) == 0 {
		return "See the error log."
	}
	return "From " + t.path + ":\n" + printable(text)
}
