package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
)

// A Socket is the listening end. The zero value is none.
type Socket struct {
	Path string
	FD   int

	file fs.FileInfo
}

// Listen binds a socket that only its owner can open. Like a pid file, it takes the place of an earlier one.
func Listen(path string) (Socket, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
		_ = os.Remove(path) // binding reports a failure
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Socket{}, err
	}
	s := Socket{Path: path, FD: fd}
	// The file takes the socket's mode, so there is no moment at which others could connect.
	err = unix.Fchmod(fd, 0o600)
	if err == nil {
		err = withShortName(path, func(name string) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: name}) })
	}
	if err == nil {
		s.file, err = os.Lstat(path)
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		s.Close()
		return Socket{}, err
	}
	return s, nil
}

// IsAt tells whether path leads to this socket.
func (s *Socket) IsAt(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && s.file != nil && os.SameFile(info, s.file)
}

// Close also removes the file, unless another server has put its own there.
func (s *Socket) Close() {
	if s.Path == "" {
		return
	}
	if s.IsAt(s.Path) {
		_ = os.Remove(s.Path) // a stale one does no harm
	}
	_ = unix.Close(s.FD)
	*s = Socket{}
}

// withShortName calls use with a name for path that fits a socket address, however deep its folder is.
func withShortName(path string, use func(name string) error) error {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path)))
}

func dial(path string) (conn *net.UnixConn, err error) {
	err = withShortName(path, func(name string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
		return err
	})
	if err == nil {
		return conn, nil
	}
	hint := "is warmline running, with the same -c and -p?"
	if errors.Is(err, fs.ErrPermission) {
		hint = "run this as the user who started warmline"
	}
	return nil, fmt.Errorf(`connect() to "%s" failed (%s); %s`, path, conf.Cause(err), hint)
}
