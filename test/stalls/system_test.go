//go:build system

package stalls_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

const (
	stallTime     = 30 * time.Second
	clientTimeout = 3 * time.Second
	watchTime     = 5 * time.Second
	cacheClients  = 200
	measuresTime  = true
)

// The disk here is ext4 on a device that hangs, so the loops do open, read and send by themselves what is cached.
func TestStalledLocalDiskServesWhatIsCached(t *testing.T) {
	d := mountSlowDisk(t, time.Hour)
	content, mounted := scenario.Dir(t), scenario.Dir(t)
	body := strings.Repeat(large, 20)
	for _, name := range []string{"cold", "holed"} {
		scenario.Must(t, os.WriteFile(content+"/"+name, []byte(body), 0o644))
	}
	scenario.Must(t, os.WriteFile(content+"/warm", []byte("warm"), 0o644))
	const coldFiles = 600 // more than the device's queue holds
	for i := range coldFiles {
		scenario.Must(t, os.WriteFile(fmt.Sprint(content, "/", i), []byte("small"), 0o644))
	}
	scenario.Must(t, exec.Command(scenario.Need(t, "mkfs.ext4"), "-q", "-b", "4096", "-d", content, d.Behind+"/image", "32m").Run())
	scenario.Must(t, exec.Command("mount", "-o", "loop,ro", d.Dir+"/image", mounted).Run())
	t.Cleanup(func() { _ = unix.Unmount(mounted, unix.MNT_DETACH) })
	p := config{Main: "worker_processes 1;", Events: "worker_connections 2048;", Files: map[string]string{"local/a": "a"}, Data: map[string]string{"root": mounted}, HTTP: `
		server { listen {{listen}} backlog=1024; sendfile on; root {{.root}}; location /local/ { root {{dir}}; } }`}.Start(t)
	p.Get("/warm").Want(200, "warm")
	_, err := os.ReadFile(mounted + "/holed")
	scenario.Must(t, err)
	evict(t, mounted+"/holed", 2<<20, 1<<20)
	evict(t, mounted+"/cold", 0, 0)
	for i := range coldFiles {
		evict(t, fmt.Sprint(mounted, "/", i), 0, 0) // this leaves its name and inode cached
	}
	evict(t, d.Dir+"/image", 0, 0)

	d.stall(reads)
	answers := make(chan *scenario.Response, 4)
	for _, target := range []string{"/cold", "/holed", "/cold", "/holed"} {
		c := p.Dial()
		go func() { answers <- c.Get(target) }()
	}
	d.awaitCall()
	var waiting []*scenario.Client
	for i := range coldFiles {
		waiting = append(waiting, p.Dial().Send(scenario.Request("GET", fmt.Sprint("/", i), "")))
	}
	for range 20 {
		wantOthersServed(p)
		p.Get("/warm").Want(200, "warm")
	}
	d.resume()
	for _, c := range waiting {
		c.Receive("GET").Want(200, "small")
	}
	for range cap(answers) {
		(<-answers).Want(200, body)
	}
}

// evict takes part of a file out of the page cache. A length of 0 means all.
func evict(t *testing.T, path string, offset, length int64) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	scenario.Must(t, err)
	scenario.Must(t, unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED))
	scenario.Must(t, unix.Close(fd))
}
