//go:build system

package stalls_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

const (
	stallTime      = 30 * time.Second
	clientPatience = 3 * time.Second
	watchTime      = 5 * time.Second
	cacheClients   = 200
	measuresTime   = true
)

// The disk here is ext4 on a device that hangs, so the loops do open, read and send by themselves what is cached.
func TestStalledLocalDiskServesWhatIsCached(t *testing.T) {
	d := mountSlowDisk(t, time.Hour)
	content, mounted := scenario.Dir(t), scenario.Dir(t)
	body := strings.Repeat(large, 20)
	for _, name := range []string{"warm", "cold", "holed"} {
		scenario.Must(t, os.WriteFile(content+"/"+name, []byte(body), 0o644))
	}
	scenario.Must(t, exec.Command(scenario.Need(t, "mkfs.ext4"), "-q", "-b", "4096", "-d", content, d.Behind+"/image", "32m").Run())
	scenario.Must(t, exec.Command("mount", "-o", "loop,ro", d.Dir+"/image", mounted).Run())
	t.Cleanup(func() { _ = unix.Unmount(mounted, unix.MNT_DETACH) })
	p := config{Main: "worker_processes 1;", Files: map[string]string{"local/a": "a"}, Data: map[string]string{"root": mounted}, HTTP: `
		server { listen {{listen}}; sendfile on; root {{.root}}; location /local/ { root {{dir}}; } }`}.Start(t)
	p.Get("/warm").Want(200, body)
	_, err := os.ReadFile(mounted + "/holed")
	scenario.Must(t, err)
	evict(t, mounted+"/holed", 2<<20, 1<<20)
	evict(t, mounted+"/cold", 0, 0)
	evict(t, d.Dir+"/image", 0, 0)

	d.stall(reads)
	answers := make(chan *scenario.Response, 4)
	for _, target := range []string{"/cold", "/holed", "/cold", "/holed"} {
		c := p.Dial()
		go func() { answers <- c.Get(target) }()
	}
	d.awaitCall()
	for range 20 {
		wantOthersServed(p)
		p.Get("/warm").Want(200, body)
	}
	d.resume()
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
