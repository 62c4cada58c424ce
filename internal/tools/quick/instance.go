package quick

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ConfFile is the name of the configuration in a proxy's prefix.
const ConfFile = "built-in.conf"

const prefixStart = "warmline-proxy-"

// NewPrefix makes a temporary folder for a proxy, by which other commands find it. The caller removes it.
func NewPrefix(config string) (string, error) {
	prefix, err := os.MkdirTemp("", prefixStart)
	if err != nil {
		return "", err
	}
	// Under root the worker is nobody, and must reach its temporary folders.
	err = os.Chmod(prefix, 0o711)
	if err == nil {
		err = os.WriteFile(filepath.Join(prefix, ConfFile), []byte(config), 0o600)
	}
	if err != nil {
		_ = os.RemoveAll(prefix)
		return "", err
	}
	return prefix, nil
}

// IsPrefix tells a folder that [NewPrefix] made.
func IsPrefix(dir string) bool { return strings.HasPrefix(filepath.Base(dir), prefixStart) }

// Prefixes lists those of this user's proxies. One that was killed has left its own behind.
func Prefixes() (found []string) {
	entries, _ := os.ReadDir(os.TempDir()) // without the folder there are none
	for _, entry := range entries {
		if !entry.IsDir() || !IsPrefix(entry.Name()) {
			continue
		}
		// Anybody can make a folder of that name there.
		if info, err := entry.Info(); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			found = append(found, filepath.Join(os.TempDir(), entry.Name()))
		}
	}
	return found
}

// StatusAddress returns a free address that only this machine can reach.
func StatusAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
