package authbasic

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
	"warmline/internal/passwd"
)

const (
	maxFileSize = 64 << 20
	// maxFiles bounds what a loop remembers where the path comes from variables.
	maxFiles = 256
	// A file this young could change again without its timestamps showing it.
	settlingTime = 2 * time.Second
)

var (
	errUnknownUser = errors.New("unknown user")
	errMismatch    = errors.New("password mismatch")
)

// A userFile is one version of a file, on one loop.
type userFile struct {
	info   loop.FileInfo
	hashes map[string]string
	// proven has a digest of each user's password, once the slow hash has accepted it.
	proven map[string][sha256.Size]byte
}

type userFiles struct{ byPath map[string]*userFile }

func (files *userFiles) load(t *loop.Task, path string) (*userFile, error) {
	info, err := t.Stat(path)
	if err != nil {
		return nil, err
	}
	if known := files.byPath[path]; known != nil && known.info == info {
		return known, nil
	}
	settled := t.Loop.Wall().Sub(time.Unix(0, info.Changed)).Abs() > settlingTime
	f, err := readOffLoop(t, path, info)
	if err == nil && settled {
		if files.byPath == nil || len(files.byPath) >= maxFiles {
			files.byPath = map[string]*userFile{}
		}
		files.byPath[strings.Clone(path)] = f
	}
	return f, err
}

func readOffLoop(t *loop.Task, path string, info loop.FileInfo) (f *userFile, err error) {
	t.Offload(func() {
		var text []byte
		if text, err = readFile(path); err == nil {
			f = &userFile{info, passwd.Parse(string(text)), map[string][sha256.Size]byte{}}
		}
	})
	return f, err
}

func readFile(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("larger than %d bytes", maxFileSize)
	}
	return text, err
}

// pepper keeps the digests in memory from being compared with a table made beforehand.
var pepper = rand.Text()

func (f *userFile) verify(t *loop.Task, name, password string) error {
	hash, ok := f.hashes[name]
	if !ok {
		return errUnknownUser
	}
	digest := sha256.Sum256(append(append(make([]byte, 0, 128), pepper...), password...))
	if f.proven[name] == digest {
		return nil
	}
	if err := hashOffLoop(t, hash, password); err != nil {
		return err
	}
	f.proven[strings.Clone(name)] = digest
	return nil
}

// hashers keeps a flood of wrong passwords from taking every core.
var hashers = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))

func hashOffLoop(t *loop.Task, hash, password string) (err error) {
	var matches bool
	t.Offload(func() {
		hashers <- struct{}{}
		defer func() { <-hashers }()
		matches, err = passwd.Check(hash, password)
	})
	if err == nil && !matches {
		return errMismatch
	}
	return err
}
