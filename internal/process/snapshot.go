package process

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
)

// maxFileSize limits a file that the configuration names, so that a device cannot fill the memory.
const maxFileSize = 1 << 30

// A snapshot is everything that a load learned of the machine. It is the
// worker's [engine.Host], so both processes build the same configuration.
type snapshot struct {
	Paths      engine.Paths
	Identity   engine.Identity
	Globals    string
	Privileged bool
	// StatusAddress is that of the [Options].
	StatusAddress string

	// files go to the worker after the rest, as gob would copy each several times.
	files map[string][]byte
	Globs map[string][]string
	Hosts map[string][]netip.Addr

	// unreadable lists the files that were wanted in vain.
	unreadable []string
}

func newSnapshot(o *Options) *snapshot {
	s := &snapshot{
		Paths: o.Paths(), Identity: o.Identity(), Globals: o.Globals, Privileged: os.Geteuid() == 0, StatusAddress: o.StatusAddress,
		files: map[string][]byte{}, Globs: map[string][]string{}, Hosts: map[string][]netip.Addr{},
	}
	if o.ConfText != "" {
		s.files[s.Paths.ConfFile] = []byte(o.ConfText)
	}
	return s
}

func (s *snapshot) env(host engine.Host) engine.Env {
	return engine.Env{
		Host: host, Paths: s.Paths, Identity: s.Identity, Globals: s.Globals, Privileged: s.Privileged, StatusAddress: s.StatusAddress,
	}
}

func recalled[T any](known map[string]T, key string) (T, error) {
	value, ok := known[key]
	if !ok {
		return value, fs.ErrNotExist
	}
	return value, nil
}

func (s *snapshot) ReadFile(path string) ([]byte, error)         { return recalled(s.files, path) }
func (s *snapshot) Glob(mask string) ([]string, error)           { return s.Globs[mask], nil }
func (s *snapshot) LookupHost(name string) ([]netip.Addr, error) { return recalled(s.Hosts, name) }

// A recorder is the supervisor's [engine.Host]: it asks the machine once, and fills a snapshot.
type recorder struct{ *snapshot }

func recorded[T any](known map[string]T, key string, ask func(string) (T, error)) (T, error) {
	if value, ok := known[key]; ok {
		return value, nil
	}
	value, err := ask(key)
	if err == nil {
		known[key] = value
	}
	return value, err
}

func (r recorder) ReadFile(path string) ([]byte, error) {
	text, err := recorded(r.files, path, readFile)
	if err != nil {
		r.unreadable = append(r.unreadable, path)
	}
	return text, err
}

func (r recorder) Glob(mask string) ([]string, error) { return recorded(r.Globs, mask, glob) }

func (r recorder) LookupHost(name string) ([]netip.Addr, error) {
	return recorded(r.Hosts, name, func(name string) ([]netip.Addr, error) {
		ips, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip", name)
		for i := range ips {
			ips[i] = ips[i].Unmap()
		}
		return slices.Compact(ips), err
	})
}

// outdated tells whether a load would now read other files, or other text.
func (s *snapshot) outdated() bool {
	for path, text := range s.files {
		if now, err := readFile(path); err != nil || !bytes.Equal(now, text) {
			return true
		}
	}
	for mask, paths := range s.Globs {
		if now, _ := glob(mask); !slices.Equal(now, paths) {
			return true
		}
	}
	return slices.ContainsFunc(s.unreadable, func(path string) bool {
		_, err := readFile(path)
		return err == nil
	})
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	text := bytes.NewBuffer(make([]byte, 0, min(info.Size(), maxFileSize)+bytes.MinRead))
	_, err = text.ReadFrom(io.LimitReader(f, maxFileSize+1))
	if text.Len() > maxFileSize {
		return nil, fmt.Errorf("larger than %d bytes", maxFileSize)
	}
	return text.Bytes(), err
}

// glob follows the shell, where a wildcard does not match a leading dot: editors keep their drafts there.
func glob(mask string) ([]string, error) {
	paths, err := filepath.Glob(strings.ReplaceAll(mask, "[!", "[^"))
	parts := strings.Split(filepath.Clean(mask), "/")
	return slices.DeleteFunc(paths, func(path string) bool {
		for i, name := range strings.Split(filepath.Clean(path), "/") {
			if strings.HasPrefix(name, ".") && i < len(parts) && !strings.HasPrefix(parts[i], ".") {
				return true
			}
		}
		return false
	}), err
}

// Disk returns a source that reads files and matches masks as the server does.
func Disk() conf.Source { return recorder{newSnapshot(&Options{})} }
