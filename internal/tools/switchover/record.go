package switchover

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"warmline/internal/process"
)

const (
	// recordFile is also named in the packages' scripts.
	recordFile    = "/var/lib/warmline/switch.json"
	recordVersion = 1
)

// A record is what a switch stores. It is written before anything else changes and removed last,
// so that --back can tidy up after an interruption at any point.
type record struct {
	Version int `json:"version"`
	// Program is the path of nginx's program, which becomes a link to Warmline.
	Program  string `json:"program"`
	Warmline string `json:"warmline"`
	// Diverted tells that dpkg owns Program, and is told to install it beside that.
	Diverted bool   `json:"diverted"`
	Layout   layout `json:"layout"`
}

// readRecord returns nil if there is none.
func readRecord(path string) (*record, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r := new(record)
	err = json.Unmarshal(text, r)
	switch {
	case r.Version > recordVersion:
		return nil, fmt.Errorf("%s has format %d, and this warmline knows only %d; use the warmline that made the switch", path, r.Version, recordVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case r.Version < 1 || !filepath.IsAbs(r.Program) || !filepath.IsAbs(r.Warmline):
		return nil, fmt.Errorf("%s is damaged: it lacks its version or a path", path)
	}
	return r, nil
}

func (r *record) write(path string) error {
	text, _ := json.MarshalIndent(r, "", "  ") // it holds only strings, numbers and booleans
	return replace(path, func(temporary string) error {
		f, err := os.Create(temporary)
		if err != nil {
			return err
		}
		_, err = f.Write(append(text, '\n'))
		// "nginx -t" reads it, whoever runs that.
		return errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close())
	})
}

// recordFor describes the switch that is asked for. earlier may be nil.
func (o *Options) recordFor(earlier *record) (*record, error) {
	if earlier != nil && earlier.inForce() {
		if o.Nginx != "" && !sameFile(o.Nginx, earlier.Program) {
			return nil, fmt.Errorf("%s is switched already, and only one nginx can be", earlier.Program)
		}
		return earlier, nil
	}
	name := "nginx"
	if earlier != nil {
		name = earlier.Program
	}
	found, err := exec.LookPath(cmp.Or(o.Nginx, name))
	if err != nil {
		return nil, fmt.Errorf("cannot find nginx (%w); name its program with --nginx", err)
	}
	r := &record{Version: recordVersion}
	r.Program, err = realPath(found)
	if err != nil {
		return nil, err
	}
	if earlier != nil && earlier.Program != r.Program {
		return nil, fmt.Errorf(`a switch of %s is not yet undone; run "warmline switch --back" first`, earlier.Program)
	}
	if earlier == nil && exists(r.kept()) {
		return nil, fmt.Errorf("%s is in the way: nginx would be kept there", r.kept())
	}
	r.Warmline, err = os.Executable()
	if err != nil {
		return nil, err
	}
	owners, err := exec.Command("dpkg-query", "--search", r.Program).Output()
	r.Diverted = err == nil
	if lines := bytes.Count(owners, []byte("\n")); earlier == nil && lines > 1 {
		return nil, fmt.Errorf("dpkg diverts %s already:\n%s", r.Program, printable(owners))
	}
	r.Layout, err = layoutOf(r.Program)
	return r, err
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// lock keeps two switches from running at once.
func lock() (unlock func(), err error) {
	const path = "/run/warmline-switch.lock"
	for {
		f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
		if err != nil {
			return nil, err
		}
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			_ = f.Close()
			return nil, fmt.Errorf("another warmline switch is running (%w)", err)
		}
		// Its last holder may have removed it meanwhile.
		if sameFile(path, fmt.Sprintf("/proc/self/fd/%d", f.Fd())) {
			return func() { _ = errors.Join(os.Remove(path), f.Close()) }, nil
		}
		_ = f.Close()
	}
}

// Adopt gives a warmline that was started in nginx's place the default paths of that nginx.
func Adopt(o *process.Options) error {
	if filepath.Base(o.Program) != "nginx" {
		return nil
	}
	r, err := readRecord(recordFile)
	if errors.Is(err, fs.ErrPermission) {
		return nil // another user's own server, which the switch does not concern
	}
	if r == nil {
		return err
	}
	if self, _ := os.Executable(); self == r.Warmline && r.inForce() {
		r.Layout.apply(o)
	}
	return nil
}
