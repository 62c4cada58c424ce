package switchover

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A pid is a process, as /proc tells of it. What is asked of one that has ended is empty.
type pid int

func allProcesses() (all []pid) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, pid(n))
		}
	}
	return all
}

// readPid returns 0 unless the file names a process.
func readPid(path string) pid {
	text, _ := os.ReadFile(path)
	n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid(max(n, 0))
}

func (p pid) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

// field returns the first word of a line of its status.
func (p pid) field(name string) string {
	text, _ := os.ReadFile(p.path("status"))
	var word string
	if _, rest, found := strings.Cut("\n"+string(text), "\n"+name+":"); found {
		_, _ = fmt.Sscan(rest, &word)
	}
	return word
}

func (p pid) alive() bool { return !slices.Contains([]string{"", "Z", "X"}, p.field("State")) }

func (p pid) parent() pid {
	n, _ := strconv.Atoi(p.field("PPid"))
	return pid(n)
}

func (p pid) children() []pid {
	return slices.DeleteFunc(allProcesses(), func(other pid) bool { return other.parent() != p || !other.alive() })
}

// title returns its arguments, or what it has written over them, with spaces between.
func (p pid) title() string {
	text, _ := os.ReadFile(p.path("cmdline"))
	return strings.TrimSpace(strings.ReplaceAll(string(text), "\x00", " "))
}

// program returns the path that its program had, even if that has been replaced since.
func (p pid) program() string {
	path, _ := os.Readlink(p.path("exe"))
	// dpkg keeps the file that it replaces under this name for a moment.
	return strings.TrimSuffix(strings.TrimSuffix(path, " (deleted)"), ".dpkg-tmp")
}

func (p pid) runs(program string) bool { return sameFile(p.path("exe"), program) }

func (p pid) signal(sig unix.Signal) error {
	if p <= 0 { // that would be a whole group
		return unix.ESRCH
	}
	return unix.Kill(int(p), sig)
}
