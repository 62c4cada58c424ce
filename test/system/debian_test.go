//go:build system

package system_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// debianRoot returns a root with systemd and nginx, which tests must not change.
func debianRoot(t *testing.T) string {
	root := os.Getenv("WARMLINE_TEST_DEBIAN_ROOT")
	if root == "" {
		scenario.Unavailable(t, "WARMLINE_TEST_DEBIAN_ROOT does not name a root made by debootstrap")
	}
	return root
}

// A machine is a copy of that root, with processes of its own. It shares the test's network.
type machine struct {
	t    *testing.T
	init string // its first process
}

// The first processes of a machine.
const (
	withSystemd = "/lib/systemd/systemd --unit=basic.target"
	// withoutSystemd only collects the processes that end.
	withoutSystemd = "/bin/bash -c 'while :; do sleep 1000; done'"
)

// bootScript leaves a machine none of the host's devices or settings, and none of the units that would look for them.
const bootScript = `mount --make-rprivate /
mount -t tmpfs tmpfs "$DIR"; cd "$DIR"; mkdir upper work root
mount -t overlay -o "lowerdir=$ROOT,upperdir=upper,workdir=work" overlay root; cd root
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom dev; ln -s /proc/self/fd dev/fd
mount -t proc proc proc; mount -o bind,ro proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net; mount -o remount,bind,rw proc/sys/net
mount -t sysfs -o ro sysfs sys; mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -o bind,ro "$PACKAGES" mnt
rm -rf lib/systemd/system/*.wants etc/systemd/system/*.wants
mkdir old; pivot_root . old; cd /; umount -l old; rmdir old
exec env -i container=test setpriv --bounding-set -sys_time,-sys_module,-sys_boot,-sys_rawio `

// boot starts a machine that has the folder of packages at /mnt.
func boot(t *testing.T, init, packages string) *machine {
	cmd := exec.Command("sh", "-ec", bootScript+init)
	cmd.Env = append(os.Environ(), "ROOT="+debianRoot(t), "DIR="+scenario.Dir(t), "PACKAGES="+packages)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWCGROUP,
		UseCgroupFD: true, CgroupFD: newCgroup(t), Pdeathsig: syscall.SIGKILL, Setsid: true,
	}
	var output strings.Builder
	cmd.Stderr = &output
	scenario.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // which ends all its processes
		_ = cmd.Wait()
		if t.Failed() {
			t.Log(output.String())
		}
	})
	m := &machine{t: t, init: fmt.Sprint(cmd.Process.Pid)}
	scenario.Eventually(t, "the machine to have its root", func() bool {
		environment, _ := os.ReadFile("/proc/" + m.init + "/environ")
		return strings.HasPrefix(string(environment), "container=test")
	})
	if init == withSystemd {
		scenario.Eventually(t, "systemd to start", func() bool { return m.command("systemctl is-active basic.target").Run() == nil })
	}
	return m
}

func newCgroup(t *testing.T) (fd int) {
	hierarchy := strings.Fields(run(t, "findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"))[0]
	group, err := os.MkdirTemp(hierarchy, "warmline-test-")
	scenario.Must(t, err)
	dir, err := os.Open(group)
	scenario.Must(t, err)
	t.Cleanup(func() {
		_ = dir.Close()
		scenario.Eventually(t, "the group to empty", func() bool { return exec.Command("find", group, "-type", "d", "-delete").Run() == nil })
	})
	return int(dir.Fd())
}

func (m *machine) command(script string) *exec.Cmd {
	return exec.Command("nsenter", "--target", m.init, "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--root", "--wd",
		"env", "-i", "PATH=/usr/sbin:/usr/bin", "timeout", "2m", "sh", "-ec", script)
}

func (m *machine) run(script string) string {
	m.t.Helper()
	return strings.TrimSpace(succeed(m.t, m.command(script)))
}

// refuse runs a script that must exit 1, and returns its output.
func (m *machine) refuse(script string) string {
	m.t.Helper()
	cmd := m.command(script)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 {
		m.t.Fatalf("%s: %v\n%s", script, cmd.ProcessState, out)
	}
	return string(out)
}

func (m *machine) write(path, text string) {
	m.t.Helper()
	scenario.Must(m.t, os.WriteFile(filepath.Join("/proc", m.init, "root", path), []byte(text), 0o755))
}

// await waits until a script succeeds.
func (m *machine) await(script string) {
	m.t.Helper()
	scenario.Eventually(m.t, script, func() bool { return m.command(script).Run() == nil })
}
