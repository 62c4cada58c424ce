package switchover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"warmline/internal/status"
)

// keptSuffix is the one that dpkg gives a diverted file.
const keptSuffix = ".distrib"

// kept is where the program of nginx is during a switch.
func (r *record) kept() string { return r.Program + keptSuffix }

// inForce tells that the link is in place. An upgrade of nginx that knows no diversion overwrites it.
func (r *record) inForce() bool {
	target, err := os.Readlink(r.Program)
	return err == nil && target == r.Warmline
}

// nginx returns where the real nginx is now.
func (r *record) nginx() string {
	if r.inForce() {
		return r.kept()
	}
	return r.Program
}

func (r *record) installSteps() []step {
	keep := "Keep nginx as " + r.kept()
	if r.Diverted {
		keep += ", where dpkg will upgrade it"
	}
	return []step{
		{what: keep, do: ignoringContext(r.keepNginx), undo: r.forget},
		{what: "Make " + r.Program + " a link to " + r.Warmline, do: ignoringContext(r.placeWarmline), undo: r.placeNginx},
	}
}

func (r *record) keepNginx() error {
	err := os.MkdirAll(filepath.Dir(recordFile), 0o755)
	if err == nil {
		err = r.write(recordFile)
	}
	// After an interrupted switch, dpkg may have put a newer nginx there.
	keptByDpkg := r.Diverted && exists(r.kept())
	if err == nil && !keptByDpkg {
		err = replace(r.kept(), func(temporary string) error { return os.Link(r.Program, temporary) })
	}
	if err == nil {
		err = r.divert("--add")
	}
	return err
}

func (r *record) placeWarmline() error {
	return replace(r.Program, func(temporary string) error { return os.Symlink(r.Warmline, temporary) })
}

func (r *record) placeNginx() error {
	switch {
	case !r.inForce():
		return nil
	case !exists(r.kept()): // its package was removed
		return os.Remove(r.Program)
	}
	return replace(r.Program, func(temporary string) error { return os.Link(r.kept(), temporary) })
}

// forget removes what keepNginx has made.
func (r *record) forget() error {
	if r.inForce() {
		return fmt.Errorf("%s is still warmline, and nginx is %s", r.Program, r.kept())
	}
	err := r.divert("--remove")
	if err == nil && r.Diverted && exists(r.kept()) {
		// dpkg may have upgraded it since an interrupted switch.
		err = replace(r.Program, func(temporary string) error { return os.Link(r.kept(), temporary) })
	}
	if err == nil {
		err = removeIfThere(r.kept())
	}
	if err == nil {
		err = removeIfThere(recordFile)
	}
	return err
}

// divert leaves the files to us: dpkg would rename the program, and for a moment there would be none.
func (r *record) divert(action string) error {
	if !r.Diverted {
		return nil
	}
	out, err := exec.Command("dpkg-divert", "--quiet", "--local", "--no-rename", "--divert", r.kept(), action, r.Program).CombinedOutput()
	if err != nil {
		return fmt.Errorf("dpkg-divert %s failed (%w): %s", action, err, printable(out))
	}
	return nil
}

// replace puts what create makes at path, in one step.
func replace(path string, create func(temporary string) error) error {
	temporary := path + ".warmline-new"
	err := removeIfThere(temporary)
	if err == nil {
		err = create(temporary)
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	// A rename between two links to one file leaves both.
	return errors.Join(err, removeIfThere(temporary))
}

func removeIfThere(path string) error {
	if !exists(path) {
		return nil
	}
	return os.Remove(path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// printable makes another program's output safe for a terminal.
func printable(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	for i, line := range lines {
		lines[i] = status.Printable(line)
	}
	return strings.Join(lines, "\n")
}
