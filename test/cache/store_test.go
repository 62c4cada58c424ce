package cache_test

import (
	"os"
	"testing"

	"warmline/test/scenario"
)

func writableDir(t *testing.T, dir string) string {
	scenario.Must(t, os.Chmod(dir, 0o777))
	return dir
}

func TestStoreMirrorsFilesOnDemand(t *testing.T) {
	t.Parallel()
	for name, dir := range map[string]func(*testing.T) string{
		"by rename":           func(t *testing.T) string { return scenario.Dir(t) },
		"across file systems": func(t *testing.T) string { return scenario.SmallDisk(t, 1<<20) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const path = "/a/b/300000"
			o, root := newOrigin(t, document), writableDir(t, dir(t))
			client := scenario.Start(t, `server { listen {{listen}}; root `+root+`;
				location / { try_files $uri @fetch; }
				location @fetch { proxy_pass http://{{.Addr}}; proxy_store on; proxy_store_access group:r; } }`, o).Dial()
			client.Do("HEAD", path, "").WantStatus(200)
			client.Get(path, "Range: bytes=0-9").WantStatus(206)
			for range 2 {
				client.Get(path).Want(200, contentAt(path))
			}
			info, err := os.Stat(root + path)
			scenario.Must(t, err)
			if o.count(path) != 3 || info.Mode() != 0o640 || !info.ModTime().Equal(modified) || len(filesIn(root)) != 1 {
				t.Errorf("after %d requests the file has %v and %v, among %q", o.count(path), info.Mode(), info.ModTime(), filesIn(root))
			}
		})
	}
}

func TestStoreStaysInItsFolder(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx follows a variable's .. anywhere")
	dir := writableDir(t, scenario.Dir(t))
	p := scenario.Start(t, `server { listen {{listen}};
		location / { proxy_pass http://{{.Addr}}; proxy_store `+dir+`/in/$arg_name; } }`, newOrigin(t, numbered))
	p.Get("/?name=kept").Want(200, "1")
	p.Get("/?name=../out").Want(200, "2")
	if files := filesIn(dir); len(files) != 1 || files[0] != dir+"/in/kept" {
		t.Errorf("stored %q", files)
	}
}
