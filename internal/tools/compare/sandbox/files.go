package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// scratch is where the memory for all writes is mounted. Every machine has this folder, so none need be made.
	scratch = "/sys"
	newRoot = scratch + "/root"
	// scratchSize bounds what one side can write.
	scratchSize = "512m"
	// maxCopy is the largest file that is copied where it cannot be layered.
	maxCopy = 4 << 20
)

// A mirror shows the machine's files under newRoot. It never binds a real folder there, not even read-only:
// a Unix socket in one could still be reached, which through an overlay it cannot.
type mirror struct {
	mounts []string
	layers int
	// privileged is false in a user namespace.
	privileged bool
	// missing lists what could not be shown.
	missing []string
}

// EnterFiles replaces the process's root with a copy, whose changes stay in memory. It returns the paths that the
// copy lacks.
func EnterFiles() (missing []string, err error) {
	folder, _ := os.Getwd() // one that is gone is not needed
	users, _ := os.ReadFile("/proc/self/uid_map")
	m := &mirror{privileged: len(users) == 0 || strings.Contains(string(users), "4294967295")}
	m.mounts, err = readMounts()
	if err != nil {
		return nil, err
	}
	for _, step := range []func() error{mountScratch, m.showRoot, addDevices, m.showSharedMemory, pivot} {
		err = step()
		if err != nil {
			return nil, err
		}
	}
	_ = os.Chdir(folder) // if the copy lacks it, the server names the relative path that it cannot find
	return m.missing, nil
}

func mount(kind, target string, flags uintptr, options string) error {
	if err := unix.Mount(kind, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", cmp.Or(kind, target), err)
	}
	return nil
}

func mountScratch() error {
	if err := mount("", "/", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("tmpfs", scratch, unix.MS_NODEV, "size="+scratchSize); err != nil {
		return err
	}
	if err := os.Mkdir(newRoot, 0o755); err != nil {
		return err
	}
	return unix.Mount(newRoot, newRoot, "", unix.MS_BIND, "")
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// readMounts returns the mount points, each after those that it lies in.
func readMounts() (mounts []string, err error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		mounts = append(mounts, mountEscapes.Replace(strings.Fields(line)[4]))
	}
	return slices.Compact(slices.Sorted(slices.Values(mounts))), err
}

func below(name, folder string) bool {
	return name != folder && strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}

// mountsIn returns the outermost mount points below a folder.
func (m *mirror) mountsIn(folder string) (found []string) {
	for _, point := range m.mounts {
		if below(point, folder) && !slices.ContainsFunc(found, func(outer string) bool { return below(point, outer) }) {
			found = append(found, point)
		}
	}
	return found
}

func (m *mirror) showRoot() error {
	err := m.show("/")
	if err == nil && m.layers == 0 {
		return errors.New("mounting overlay: this kernel or user cannot")
	}
	return err
}

func (m *mirror) showSharedMemory() error {
	m.showOrNote("/dev/shm")
	return nil
}

func (m *mirror) showOrNote(name string) {
	if name == "/proc" || name == "/dev" || name == scratch {
		return
	}
	err := m.show(name)
	if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
		m.missing = append(m.missing, name)
	}
}

func (m *mirror) show(name string) error {
	info, err := os.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return copyFile(name, info)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(name)
		return cmp.Or(err, os.Symlink(target, newRoot+name))
	case !info.IsDir():
		return nil
	}
	err = os.MkdirAll(newRoot+name, 0o755)
	if err != nil {
		return err
	}
	inner := m.mountsIn(name)
	if inner != nil && !m.privileged {
		// Only the machine's root may layer a folder that has mounts in it, as that uncovers what they hide.
		imitate(newRoot+name, info)
		inner, err = entriesOf(name)
	} else {
		err = m.layer(name, info)
	}
	if err != nil {
		return err
	}
	for _, entry := range inner {
		m.showOrNote(entry)
	}
	return nil
}

func entriesOf(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(folder, entry.Name()))
	}
	return paths, err
}

func (m *mirror) layer(folder string, info fs.FileInfo) error {
	// A descriptor names the folder, whose own name may have the characters that divide the options.
	lower, err := unix.Open(folder, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(lower) }()
	upper, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return err
	}
	err = os.Mkdir(upper+".work", 0o700)
	if err != nil {
		return err
	}
	imitate(upper, info)
	options := fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%[2]s.work", lower, upper)
	if !m.privileged {
		options += ",userxattr"
	}
	err = mount("overlay", newRoot+folder, unix.MS_NODEV|unix.MS_NOSUID, options)
	if err == nil {
		m.layers++
	}
	return err
}

func copyFile(name string, info fs.FileInfo) error {
	if info.Size() > maxCopy {
		return unix.EFBIG
	}
	if info.Size() == 0 { // also a namespace's handle, which cannot be read
		return os.WriteFile(newRoot+name, nil, info.Mode())
	}
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	err = os.WriteFile(newRoot+name, content, 0o600)
	imitate(newRoot+name, info)
	return cmp.Or(err, os.Chtimes(newRoot+name, info.ModTime(), info.ModTime()))
}

// imitate gives a file the owner and mode of another, as far as this user may.
func imitate(name string, info fs.FileInfo) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = os.Chown(name, int(stat.Uid), int(stat.Gid))
	}
	_ = os.Chmod(name, info.Mode())
}

// addDevices provides /proc, and the devices that are harmless.
func addDevices() error {
	const dev = newRoot + "/dev"
	err := cmp.Or(os.MkdirAll(dev, 0o755), os.MkdirAll(newRoot+"/proc", 0o755))
	if err != nil {
		return err
	}
	err = cmp.Or(mount("tmpfs", dev, 0, "mode=755,size=1m"), mount("proc", newRoot+"/proc", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
	if err != nil {
		return err
	}
	for _, name := range []string{"/null", "/zero", "/random", "/urandom"} {
		err = cmp.Or(err, os.WriteFile(dev+name, nil, 0o666), unix.Mount("/dev"+name, dev+name, "", unix.MS_BIND, ""))
	}
	for name, target := range map[string]string{"/fd": "", "/stdin": "/0", "/stdout": "/1", "/stderr": "/2"} {
		err = cmp.Or(err, os.Symlink("/proc/self/fd"+target, dev+name))
	}
	return err
}

// pivot makes the copy the root, and lets go of the real one.
func pivot() error {
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.Chdir("/")
}

// Empty hides what a folder of the copy holds, if it exists.
func Empty(folder string) error {
	info, err := os.Stat(folder)
	if err != nil || !info.IsDir() {
		return nil
	}
	err = mount("tmpfs", folder, unix.MS_NODEV|unix.MS_NOSUID, "size=16m")
	imitate(folder, info)
	return err
}
