package cache_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"warmline/test/scenario"
)

const anHour = "proxy_cache_valid 1h;"

func TestEntriesSurviveReloadsAndRestarts(t *testing.T) {
	t.Parallel()
	block := cached("cache levels=1:2", anHour)
	p := scenario.Start(t, block, newOrigin(t, sized))
	all := func(outcome string) {
		t.Helper()
		for _, path := range []string{"/0", "/1", "/65536", "/131072", "/1000000"} {
			want(t, p.Get(path), outcome, contentAt(path))
		}
	}
	all("MISS")
	p.Reload(block + "sendfile on;")
	all("HIT")
	p.Stop()
	p.Launch()
	all("HIT")
}

func TestAKillDuringWritesLeavesNoPartialEntry(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx writes in another folder")
	const size, writers = 600_000, 8
	killed := make(chan struct{})
	o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if body := contentAt(r.URL.Path); n == 1 && strings.HasPrefix(r.URL.Path, "/held") {
			_, _ = w.Write([]byte(body[:size/2]))
			<-killed
		} else {
			_, _ = w.Write([]byte(body))
		}
	})
	p := start(t, o, anHour+"proxy_cache_bypass $arg_fresh;")
	unfinished := func() (n int) {
		for _, path := range filesIn(p.Path("cache")) {
			n += strings.Count(path, ".part")
		}
		return n
	}
	var paths []string
	for i := range writers {
		paths = append(paths, fmt.Sprintf("/held%d/%d", i, size))
		p.Dial().Send(scenario.Request("GET", paths[i], ""))
	}
	scenario.Eventually(t, "the files to be half written", func() bool { return unfinished() == writers })
	// Others are replaced over and over, so the kill finds them at any step.
	var load sync.WaitGroup
	for i := range writers {
		path, client := fmt.Sprintf("/busy%d/%d", i%2, size/(i+1)), p.Dial()
		paths = append(paths, path)
		load.Go(func() {
			for client.Get(path+"?fresh=1").Err == nil {
			}
		})
	}
	o.await(t, paths[writers], 3)
	p.Kill()
	load.Wait()
	close(killed)

	p.Launch()
	for i, path := range paths {
		if r := p.Get(path).Want(200, contentAt(path)); i < writers {
			r.WantHeader("Outcome", "MISS")
		}
		want(t, p.Get(path), "HIT", contentAt(path))
	}
	scenario.Eventually(t, "the leftovers to go", func() bool { return unfinished() == 0 })
}

func TestAFullDiskCostsOnlyTheCaching(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx may fail the response")
	disk := scenario.SmallDisk(t, 256<<10)
	p := scenario.Start(t, cached(disk+"/cache", anHour), newOrigin(t, sized))
	want(t, p.Get("/old/1000"), "MISS", contentAt("/old/1000"))
	for range 2 {
		want(t, p.Get("/large/900000"), "MISS", contentAt("/large/900000"))
	}
	scenario.Eventually(t, "the remains to go", func() bool { return len(filesIn(disk)) == 1 })
	if os.WriteFile(disk+"/filler", make([]byte, 512<<10), 0o644) == nil {
		t.Fatal("the disk is not full")
	}
	for range 2 {
		want(t, p.Get("/new/1000"), "MISS", contentAt("/new/1000"))
	}
	want(t, p.Get("/old/1000"), "HIT", contentAt("/old/1000"))
	p.WaitFor("error.log", `\[crit\].*No space left on device`)

	scenario.Must(t, os.Remove(disk+"/filler"))
	want(t, p.Get("/new/1000"), "MISS", contentAt("/new/1000"))
	want(t, p.Get("/new/1000"), "HIT", contentAt("/new/1000"))
}

func TestDamagedFilesAreNeverServed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx does not check its files")
	p := start(t, newOrigin(t, sized), anHour+"sendfile on;")
	flip := func(at func(size int) int) func([]byte) []byte {
		return func(file []byte) []byte {
			file[at(len(file))] ^= 1
			return file
		}
	}
	want(t, p.Get("/another/10"), "MISS", contentAt("/another/10"))
	damages := map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"cut":       func(file []byte) []byte { return file[:len(file)-1] },
		"extended":  func(file []byte) []byte { return append(file, 0) },
		"zeroed":    func(file []byte) []byte { return append(file[:len(file)/2], make([]byte, len(file)-len(file)/2)...) },
		"misplaced": func([]byte) []byte { return []byte(p.File(fileOf("/another/10"))) },
		"version":   flip(func(int) int { return 15 }),
		"lifetime":  flip(func(int) int { return 20 }),
		"header":    flip(func(int) int { return 120 }),
		"body":      flip(func(size int) int { return size - 1 }),
	}
	each := func(do func(path string, damage func([]byte) []byte)) {
		for name, damage := range damages {
			do("/"+name+"/2000", damage)
			do("/"+name+"/200000", damage)
		}
	}
	spoil := func(path string, damage func([]byte) []byte) {
		p.WriteFile(fileOf(path), string(damage([]byte(p.File(fileOf(path))))))
	}
	refill := func(path string, _ func([]byte) []byte) {
		t.Helper()
		scenario.Eventually(t, path+" to miss", func() bool {
			return p.Get(path).Want(200, contentAt(path)).Header.Get("Outcome") == "MISS"
		})
		want(t, p.Get(path), "HIT", contentAt(path))
	}
	each(refill)
	each(spoil) // under the running program
	each(refill)
	p.Stop()
	each(spoil)
	p.Launch()
	each(refill)
	p.WaitFor("error.log", `\[crit\].*cache file ".*" is damaged`)
}

func TestNginxsFilesAreNeverServed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "they are nginx's own")
	o, dir := newOrigin(t, numbered), scenario.Dir(t)
	block := cached(dir+"/cache levels=1:2", anHour)
	nginx := scenario.Config[*origin]{HTTP: block, Data: o, Nginx: scenario.Reference(t)}.Start(t)
	want(t, nginx.Get("/"), "MISS", "1")
	want(t, nginx.Get("/"), "HIT", "1")
	nginx.Stop()
	scenario.Must(t, os.WriteFile(dir+"/cache/notes.txt", []byte("mine"), 0o644))

	p := scenario.Start(t, block, o)
	want(t, p.Get("/"), "MISS", "2")
	want(t, p.Get("/"), "HIT", "2")
	if files := filesIn(dir); len(files) != 2 {
		t.Errorf("want the entry in the place of nginx's, and the notes; got %q", files)
	}
}

func TestDeletingFilesPurges(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered), anHour)
	want(t, p.Get("/"), "MISS", "1")
	want(t, p.Get("/"), "HIT", "1")
	scenario.Must(t, os.Remove(p.Path(fileOf("/"))))
	scenario.Eventually(t, "the purge", func() bool { return p.Get("/").Body == "2" })
	want(t, p.Get("/"), "HIT", "2")
}

func TestLimitsEvictWhatWasUsedLongestAgo(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx takes up to ten seconds to evict")
	for name, zone := range map[string]func(*testing.T) (dir, limit string){
		"max_size": func(t *testing.T) (string, string) { return scenario.Dir(t), "max_size=1m" },
		"min_free": func(t *testing.T) (string, string) { return scenario.SmallDisk(t, 8<<20), "min_free=7m" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, limit := zone(t)
			p := scenario.Start(t, cached(dir+"/cache "+limit, anHour), newOrigin(t, sized))
			for i := range 12 {
				p.Get(fmt.Sprintf("/%d/200000", i)).WantStatus(200)
			}
			scenario.Eventually(t, "five entries to be left", func() bool { return len(filesIn(dir)) <= 5 })
			p.Get("/11/200000").WantHeader("Outcome", "HIT")
			p.Get("/0/200000").WantHeader("Outcome", "MISS")
		})
	}
}

func TestInactiveEntriesGoAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx waits a minute before it looks at the folder")
	p := start(t, newOrigin(t, numbered), anHour)
	want(t, p.Get("/"), "MISS", "1")
	p.Stop()
	p.Rewrite(cached("cache inactive=1s", anHour))
	p.Launch()
	scenario.Eventually(t, "the entry to go", func() bool { return len(filesIn(p.Path("cache"))) == 0 })
}
