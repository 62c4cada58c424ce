package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A binary upgrade follows nginx. On USR2 the supervisor moves its pid file to
// .oldbin and starts its successor on the same listeners. WINCH stops its own
// worker and HUP starts it again; QUIT to either supervisor settles the matter.

const (
	// listenersVariable lists a successor's descriptors, each followed by ";", or by ":" in socket units for systemd.
	listenersVariable = "NGINX"
	// carriedVariable names the descriptor of the predecessor's carried file.
	carriedVariable = "WARMLINE_CARRIED"
	oldSuffix       = ".oldbin"
	upgradeTimeout  = time.Minute
)

// programPath returns the path that the program was started by, where its successor will be found.
func programPath() string {
	path, err := exec.LookPath(os.Args[0])
	if err != nil {
		path, _ = os.Executable() // starting it reports a failure
	}
	return absolute(path)
}

// inheritListeners takes the listeners that a predecessor has left, and tells whether there is one.
func inheritListeners() (listeners, bool) {
	list, given := os.LookupEnv(listenersVariable)
	// Others use the name too, as for a path or a version.
	isList := list == "" || strings.Trim(list, "0123456789;:") == "" && strings.ContainsAny(list, ";:")
	if !given || !isList {
		return nil, false
	}
	_ = os.Unsetenv(listenersVariable) // the name is valid
	var fds []int
	for number := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ';' || c == ':' }) {
		if fd, err := strconv.Atoi(number); err == nil && !slices.Contains(fds, fd) {
			fds = append(fds, fd)
		}
	}
	return identifyListeners(fds), true
}

// identifyListeners finds out the addresses of descriptors, and leaves out those that do not listen.
func identifyListeners(fds []int) listeners {
	found := listeners{}
	for _, fd := range fds {
		network, listens := networkOf(fd)
		if !listens {
			continue
		}
		addr := loop.BoundAddr(fd)
		name, _ := unix.Getsockname(fd)
		if local, ok := name.(*unix.SockaddrUnix); ok {
			addr.Path = local.Name
		}
		id := engine.SocketID{Network: network, Addr: addr}
		if _, twice := found[id]; twice { // nginx has a socket for each worker under reuseport
			_ = unix.Close(fd)
			continue
		}
		unix.CloseOnExec(fd)
		_ = unix.SetNonblock(fd, true) // systemd's sockets block unless the unit says otherwise
		found[id] = fd
	}
	return found
}

// networkOf tells whether a descriptor waits for connections or for anybody's datagrams.
func networkOf(fd int) (network engine.Network, listens bool) {
	if kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE); kind == unix.SOCK_DGRAM {
		_, err := unix.Getpeername(fd)
		return engine.UDP, err == unix.ENOTCONN
	}
	accepting, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	return engine.TCP, accepting != 0
}

// inheritCarried returns what the predecessor's worker has left for the next, or nil.
func inheritCarried() *os.File {
	fd, err := strconv.Atoi(os.Getenv(carriedVariable))
	_ = os.Unsetenv(carriedVariable) // the name is valid
	if err != nil {
		return nil
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil {
		return nil // it is not a file in memory
	}
	return os.NewFile(uintptr(fd), "carried")
}

// hasPredecessor tells that the supervisor which started this one has not been told to quit.
func (s *supervisor) hasPredecessor() bool {
	pid, err := (s.pid + oldSuffix).read()
	return err == nil && pid == os.Getppid()
}

// upgrading tells that another supervisor serves the same listeners.
func (s *supervisor) upgrading() bool { return s.successor != nil || s.hasPredecessor() }

func (s *supervisor) startSuccessor() error {
	if s.upgrading() {
		return errors.New("an upgrade is under way; send QUIT to the old or the new supervisor first")
	}
	if pid, err := s.pid.read(); err != nil || pid != os.Getpid() {
		return fmt.Errorf(`"%s" does not name this process`, s.pid)
	}
	files := []uintptr{0, 1, 2}
	list := ""
	for _, fd := range s.sockets {
		list += strconv.Itoa(len(files)) + ";"
		files = append(files, uintptr(fd))
	}
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == roleVariable || name == listenersVariable || name == carriedVariable
	})
	env = append(env, listenersVariable+"="+list, carriedVariable+"="+strconv.Itoa(len(files)))
	files = append(files, s.carried.Fd())
	if log := s.crashLog(s.current, s.logs); log != nil {
		files[unix.Stderr] = log.Fd()
	}
	if err := s.renamePid(s.pid + oldSuffix); err != nil {
		return err
	}
	pid, err := syscall.ForkExec(s.program, os.Args, &syscall.ProcAttr{Env: env, Files: files})
	if err != nil {
		return errors.Join(systemError("execve", s.program, err), s.restorePid())
	}
	successor, _ := os.FindProcess(pid) // it cannot fail on Linux
	s.successor = make(chan *os.ProcessState, 1)
	go func(ended chan<- *os.ProcessState) {
		state, _ := successor.Wait()
		ended <- state
	}(s.successor)
	s.log().Printf(logging.Notice, "start new binary process %d", pid)
	return nil
}

func (s *supervisor) renamePid(to pidFile) error {
	if err := os.Rename(string(s.pid), string(to)); err != nil {
		return systemError("rename", string(s.pid), err)
	}
	s.pid = to
	return nil
}

func (s *supervisor) restorePid() error { return s.renamePid(pidFile(s.current.pidFile)) }

// onSuccessorExit makes this the one supervisor again, when its successor has ended.
func (s *supervisor) onSuccessorExit(ended *os.ProcessState) {
	s.successor = nil
	s.log().Printf(logging.Notice, "new binary process ended with %v", ended)
	if s.stopping {
		return
	}
	if err := s.restorePid(); err != nil {
		s.log().Printf(logging.Alert, "%v", err)
	}
	s.resume()
}

// pause stops the worker and keeps the listeners.
func (s *supervisor) pause() {
	if s.worker != nil {
		s.worker.drain(handoverGrace)
	}
	s.worker = nil
	s.respawn = nil
}

// resume serves again, with the configuration that was last in use.
func (s *supervisor) resume() {
	if s.worker == nil {
		s.replaceWorker()
	} else {
		s.offerControl(s.current, s.worker)
	}
	notifyReady()
}

// Upgrade replaces the running server with the binary now at its path. It returns the exit status.
func Upgrade(o *Options) int {
	out := startupLog(o)
	l, errs := loadFromDisk(engine.NewRuntime(nil), o)
	if errs != nil {
		out.report(logging.Emerg, errs)
		return 1
	}
	old, successor, err := pidFile(l.pidFile).upgrade()
	if err != nil {
		out.fail(err)
		return 1
	}
	fmt.Fprintf(os.Stderr, "%s: process %d now serves; process %d finishes its requests and exits\n", out.name, successor, old)
	return 0
}

func (p pidFile) upgrade() (old, successor int, err error) {
	if earlier, err := (p + oldSuffix).read(); err == nil && unix.Kill(earlier, 0) == nil {
		return 0, 0, fmt.Errorf("an upgrade from process %d is under way; send QUIT to the old or the new supervisor first", earlier)
	}
	began := p.changed()
	old, err = p.signal(unix.SIGUSR2)
	if err != nil {
		return 0, 0, err
	}
	for deadline := time.Now().Add(upgradeTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		changed := p.changed()
		successor, err = p.read()
		if err == nil && successor != old {
			_, err = (p + oldSuffix).signal(unix.SIGQUIT)
			if err == nil {
				p.awaitHandover(deadline)
			}
			return old, successor, err
		}
		if err == nil && changed != began && changed == p.changed() && !(p + oldSuffix).exists() {
			break // the old supervisor has moved its file back
		}
	}
	return 0, 0, conf.Pos{}.Errorf("the new binary did not start, and process %d still serves", old).Hint("its error log says why")
}

func (p pidFile) awaitHandover(deadline time.Time) {
	for (p + oldSuffix).exists() && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
}
