package authbasic

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"warmline/internal/loop"
	"warmline/internal/lru"
	"warmline/internal/passwd"
)

const (
	maxFileSize = 64 << 20
	// maxFiles bounds what a loop remembers where the path comes from variables.
	maxFiles = 256
	// A file this young could change again without its timestamps showing it.
	minFileAge = 2 * time.Second
)

var (
	errUnknownUser = errors.New("unknown user")
	errMismatch    = errors.New("password mismatch")
)

// A userFile is one version of a file, on one loop.
type userFile struct {
	info   loop.FileInfo
	hashes map[string]string
	// proven maps a name to the digest of its password, once the slow hash has accepted that. The hashing threads use it too.
	proven sync.Map
}

type userFiles struct{ byPath lru.Map[string, *userFile] }

func (files *userFiles) load(t *loop.Task, path string) (*userFile, error) {
	info, err := t.Stat(path)
	if err != nil {
		return nil, err
	}
	if known := files.byPath.Use(path); known != nil && (*known).info == info {
		return *known, nil
	}
	oldEnough := t.Loop.Wall().Sub(time.Unix(0, info.Changed)).Abs() > minFileAge
	f, err := readOffLoop(t, path, info)
	if err == nil && oldEnough {
		if known := files.byPath.Use(path); known != nil && (*known).info == info {
			return *known, nil // another request has read it meanwhile, and both must share what is proven
		}
		files.byPath.Add(strings.Clone(path), f)
		if files.byPath.Len() > maxFiles {
			files.byPath.RemoveOldest()
		}
	}
	return f, err
}

func readOffLoop(t *loop.Task, path string, info loop.FileInfo) (f *userFile, err error) {
	dropped := t.OnDisk(path, func(*loop.Disk) {
		var text []byte
		text, err = readFile(path)
		if err == nil {
			f = &userFile{info: info, hashes: passwd.Parse(string(text))}
		}
	})
	return f, cmp.Or(dropped, err)
}

func readFile(path string) ([]byte, error) {
	f, err := loop.OpenBlocking(path, os.O_RDONLY, 0)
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

type digest = [sha256.Size]byte

func (f *userFile) isProven(name string, password digest) bool {
	known, ok := f.proven.Load(name)
	return ok && known.(digest) == password
}

func (f *userFile) verify(t *loop.Task, name, password string) error {
	hash, ok := f.hashes[name]
	if !ok {
		return errUnknownUser
	}
	if f.isProven(name, digestOf(password)) {
		return nil
	}
	return f.hashOffLoop(t, name, hash, password)
}

func digestOf(password string) digest {
	return sha256.Sum256(append(append(make([]byte, 0, 128), pepper...), password...))
}

// hashers keeps a flood of wrong passwords from taking every core.
var hashers = loop.Threads{Limit: runtime.GOMAXPROCS(0) / 2, NewestFirst: true}

func (f *userFile) hashOffLoop(t *loop.Task, name, hash, password string) (err error) {
	dropped := hashers.Run(t, func() {
		if f.isProven(name, digestOf(password)) {
			return // a browser sends the password with many requests at once
		}
		var matches bool
		matches, err = passwd.Check(hash, password)
		if err == nil && matches {
			f.proven.Store(strings.Clone(name), digestOf(password))
		} else if err == nil {
			err = errMismatch
		}
	})
	return cmp.Or(dropped, err)
}
