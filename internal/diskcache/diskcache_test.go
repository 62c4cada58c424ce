package diskcache

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// runner returns a function that runs a job on a loop, and waits for it.
func runner(t *testing.T) func(func(*loop.Task)) {
	l, err := loop.New(0)
	if err != nil {
		t.Fatal(err)
	}
	go l.Run()
	t.Cleanup(l.Stop)
	return func(job func(*loop.Task)) {
		done := make(chan struct{})
		l.Post(func() {
			l.Go(loop.JobFunc(func(task *loop.Task) {
				defer close(done)
				job(task)
			}))
		})
		<-done
	}
}

func startZone(dir string, entries int, memory int64) *Zone {
	z, pace := New(dir, nil, func(error) {}), Pace{Files: 1000, Threshold: time.Hour}
	z.Start(Limits{Entries: entries, Memory: memory, Inactive: time.Hour, Manager: pace, Loader: pace})
	return z
}

func store(z *Zone, t *loop.Task, head *Head, life Lifetime, body string) error {
	var w Writer
	defer w.Close()
	w.Begin(z, t, IDOf(head.Key), head, life, loop.Clock())
	if err := w.Write([]byte(body)); err != nil {
		return err
	}
	return w.Commit()
}

// sampleFile is an entry in version 1 of the format. Files like it are on people's disks.
const sampleFile = "7761726d6c696e652d63616368650100010000000000000002000000000000000300000000000000040000000000000025000000e64794e450c93f26f3013e20" +
	"090a4b45593a202f6b0a016105613a312c0a06323030204f4bc80100044554616703223122626f6479"

var sampleHead = Head{Key: "/k", Vary: "a", Variant: "a:1,\n", Status: 200, StatusText: "200 OK", Fields: header.List{header.New("ETag", `"1"`)}}

func TestTheFormatDoesNotChangeWithinItsVersion(t *testing.T) {
	z := startZone(t.TempDir(), 10, 1<<20)
	defer z.Close()
	var err error
	runner(t)(func(task *loop.Task) { err = store(z, task, &sampleHead, Lifetime{1, 2, 3}, "body") })
	if file, _ := os.ReadFile(z.Path(IDOf("/k"))); err != nil || hex.EncodeToString(file) != sampleFile {
		t.Fatalf("got %x, %v", file, err)
	}
}

func TestEveryChangedByteAndEveryCutIsNoticed(t *testing.T) {
	run, dir := runner(t), t.TempDir()
	sample, _ := hex.DecodeString(sampleFile)
	isServed := func(file []byte) (served bool) {
		z := New(dir, nil, nil)
		z.limits.Store(&Limits{Entries: 10})
		if err := os.WriteFile(z.Path(IDOf("/k")), file, 0o600); err != nil {
			t.Fatal(err)
		}
		run(func(task *loop.Task) {
			found, _ := z.Find(task, IDOf("/k"))
			served = found.Entry != nil
		})
		return served
	}
	if !isServed(sample) {
		t.Fatal("the whole file is not served")
	}
	for i := range sample {
		changed := bytes.Clone(sample)
		changed[i] ^= 1 << (i % 8)
		if isServed(changed) || isServed(sample[:i]) {
			t.Errorf("damage at byte %d goes unnoticed", i)
		}
	}
}

func TestAZoneReturnsWhatWasLastStoredAndKeepsItsLimits(t *testing.T) {
	const entries, memory = 4, 100 << 10
	run, root := runner(t), t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(root, "")
		z := startZone(dir, entries, memory)
		defer z.Close()
		bodies, lives := map[string]string{}, map[string]Lifetime{}
		for step := range int64(20) {
			key, life := fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "key")), Lifetime{Expires: step}
			var found Found
			var err error
			if rapid.Bool().Draw(t, "stores") {
				body := strings.Repeat(string(rune('a'+step)), rapid.SampledFrom([]int{0, 9, 40 << 10, maxInMemory}).Draw(t, "size"))
				run(func(task *loop.Task) { err = store(z, task, &Head{Key: key, Status: 200}, life, body) })
				bodies[key], lives[key] = body, life
			} else {
				run(func(task *loop.Task) { found, err = z.Find(task, IDOf(key)) })
			}
			if found.Entry != nil {
				body := found.Body
				if body == nil {
					body = make([]byte, found.Size)
					_, _ = found.File.ReadBlocking(body, found.Offset)
				}
				if found.Key != key || string(body) != bodies[key] || found.Lifetime != lives[key] {
					t.Fatalf("%s has %d bytes until %d", key, len(body), found.Expires)
				}
				if rapid.Bool().Draw(t, "renews") {
					run(func(task *loop.Task) { err = z.Renew(task, found.Entry, life) })
					lives[key] = life
				}
				found.Close()
			} else if _, stored := bodies[key]; stored && lives[key] != life && len(bodies) <= entries {
				t.Fatalf("%s is lost", key)
			}
			z.mu.Lock()
			records, ram := z.records.Len(), z.ram
			z.mu.Unlock()
			if err != nil || records > entries || ram > memory || ram < 0 {
				t.Fatalf("%d records, %d bytes of memory, %v", records, ram, err)
			}
		}
	})
}

func TestNotesAndLocksDoNotPileUp(t *testing.T) {
	z := startZone(t.TempDir(), 8, 0)
	defer z.Close()
	for i := range 100 {
		id := IDOf(fmt.Sprint(i))
		holder, other := z.Claim(id), z.Claim(id)
		first, _ := holder.Take(1, loop.Never, nil)
		second, _ := other.Take(1, loop.Never, nil)
		holder.Release(i%2 == 0)
		other.Release(false)
		if !first || second || z.Count(id, 1) != 1 || z.Count(id, 1) != 2 || z.notes.Len() > 8 || len(z.locks) > 0 {
			t.Fatalf("taken %v and %v; %d notes, %d locks", first, second, z.notes.Len(), len(z.locks))
		}
	}
}

func FuzzFile(f *testing.F) {
	sample, _ := hex.DecodeString(sampleFile)
	f.Add(sample)
	f.Add(sampleHead.appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := parsePrelude(data, int64(len(data))); err == nil && !bytes.HasPrefix(data, p.encode()) {
			t.Fatalf("the prelude is read as %+v", p)
		}
		if head, err := parseHead(data); err == nil {
			if again, err := parseHead(head.appendTo(nil)); err != nil || !reflect.DeepEqual(head, again) {
				t.Fatalf("%+v comes back as %+v, %v", head, again, err)
			}
		}
	})
}
