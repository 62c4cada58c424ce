package modules_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// share starts a server whose root "share" holds dir/a, beside "outside", which holds secret. The worker may change both.
func share(t *testing.T, locations string) *scenario.Proxy {
	t.Helper()
	p := config{Main: loading(t), Files: map[string]string{"share/dir/a": "old", "outside/secret": "secret"}, HTTP: `server {
		listen {{listen}}; root {{dir}}/share; client_max_body_size 0;
		dav_methods PUT DELETE MKCOL COPY MOVE; ` + locations + `}`}.Start(t)
	for _, name := range []string{".", "share", "share/dir", "outside"} {
		scenario.Must(t, os.Chmod(p.Path(name), 0o777))
	}
	return p
}

// wantTree checks the names in a folder, and the content of its files.
func wantTree(t *testing.T, p *scenario.Proxy, folder, want string) {
	t.Helper()
	var got []string
	scenario.Must(t, fs.WalkDir(os.DirFS(p.Path(folder)), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			name += "=" + p.File(filepath.Join(folder, name))
		}
		got = append(got, name)
		return err
	}))
	if listed := strings.Join(got[1:], " "); listed != want {
		t.Fatalf("%s holds %.200q, want %q", folder, listed, want)
	}
}

func TestDavChangesFiles(t *testing.T) {
	t.Parallel()
	p := share(t, `location /deep/ { create_full_put_path on; dav_access group:r all:r; min_delete_depth 3; }
		location /fixed/ { dav_methods off; }`)
	do := func(status int, method, target, body string, fields ...string) *scenario.Response {
		t.Helper()
		return p.Dial().Do(method, target, body, fields...).WantStatus(status)
	}
	large := noise(700_000)
	do(201, "PUT", "/a%20b", large).WantHeader("Location", "http://localhost:"+strings.Split(p.Addr(), ":")[1]+"/a%20b")
	p.Get("/a%20b").Want(200, large)
	do(204, "PUT", "/a%20b", "new", "Date: Mon, 28 Sep 1970 06:00:00 GMT")
	p.Get("/a%20b").Want(200, "new").WantHeader("Last-Modified", "Mon, 28 Sep 1970 06:00:00 GMT")
	do(409, "PUT", "/dir", "x")
	do(405, "PUT", "/fixed/a", "x")
	do(201, "MKCOL", "/made/", "")
	do(405, "MKCOL", "/made/", "")
	do(409, "MKCOL", "/no/parent/", "")
	do(204, "MOVE", "/a%20b", "", "Destination: http://localhost/made/b")
	do(412, "COPY", "/made/b", "", "Destination: /dir/a", "Overwrite: F")
	do(400, "COPY", "/made/b", "", "Destination: http://elsewhere/c")
	do(201, "COPY", "/made/", "", "Destination: /copy/")
	do(201, "MOVE", "/dir/", "", "Destination: /made/")
	wantTree(t, p, "share", "copy copy/b=new made made/a=old")

	do(201, "PUT", "/deep/er/c", "c")
	for name, want := range map[string]fs.FileMode{"deep/er": 0o755, "deep/er/c": 0o644, "copy/b": 0o600} {
		if info, err := os.Stat(p.Path("share/" + name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want mode %v", name, info, err, want)
		}
	}
	do(409, "DELETE", "/deep/er/", "")
	do(204, "DELETE", "/deep/er/c", "")
	do(409, "DELETE", "/copy", "")
	do(204, "DELETE", "/copy/", "")
	do(404, "DELETE", "/copy/", "")
	wantTree(t, p, "share", "deep deep/er made made/a=old")
}

func TestInterruptedPutLeavesTheOldFileWhole(t *testing.T) {
	t.Parallel()
	p := share(t, "access_log {{dir}}/access.log;")
	for i, start := range []string{
		"Content-Length: 10\r\n\r\nhalf",
		"Content-Length: 900000\r\n\r\n" + noise(500_000),
		"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
	} {
		client := p.Dial().Send("PUT /dir/a HTTP/1.1\r\nHost: localhost\r\n" + start)
		p.Get("/dir/a").Want(200, "old")
		client.Close()
		scenario.Eventually(t, "the PUT to end", func() bool { return strings.Count(p.File("access.log"), "PUT") > i })
		wantTree(t, p, "share", "dir dir/a=old")
	}
}

func TestDavStaysInItsFolder(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx follows symbolic links, and lets an alias be left")
	p := share(t, `create_full_put_path on;
		location /files { alias {{dir}}/share/; }
		location /out { alias {{dir}}/out; }
		location = /single { alias {{dir}}/share/dir/a; }
		location ~ ^/pattern/(.+)$ { alias {{dir}}/share/$1; }`)
	for link, target := range map[string]string{
		"up": "../outside", "absolute": p.Path("outside"), "file": "../outside/secret", "dir/nested": "../../outside", "here": ".",
	} {
		scenario.Must(t, os.Symlink(target, p.Path("share/"+link)))
	}
	refused := func(method, target, body string, fields ...string) {
		t.Helper()
		if r := p.Dial().Do(method, target, body, fields...); r.Status < 400 {
			t.Errorf("%s %s %v: got status %d, %v", method, target, fields, r.Status, r.Err)
		}
		wantTree(t, p, "outside", "secret=secret")
	}
	for _, way := range []string{"/up", "/absolute", "/dir/nested", "/pattern/up", "/../outside", "/%2e%2e/outside",
		"/dir/..%2f..%2foutside", "/files../outside", "/files/%2E./outside", "/outside"} {
		refused("PUT", way+"/secret", "x")
		refused("PUT", way+"/new/file", "x")
		refused("MKCOL", way+"/new/", "")
		refused("DELETE", way+"/secret", "")
		refused("COPY", way+"/secret", "", "Destination: /files/stolen")
		refused("MOVE", way+"/secret", "", "Destination: /files/stolen")
	}
	for _, way := range []string{"/files/up", "/files/absolute", "/files../outside", "/files/../outside", "/files/%2e%2e/outside", "/other/../outside"} {
		for _, method := range []string{"COPY", "MOVE"} {
			refused(method, "/files/dir/a", "", "Destination: "+way+"/secret")
			refused(method, "/files/dir/", "", "Destination: http://localhost"+way+"/new/")
		}
	}
	refused("PUT", "/file", "x")
	refused("COPY", "/file", "", "Destination: /stolen")
	refused("COPY", "/up/", "", "Destination: /stolen/")
	refused("COPY", "/dir/a", "", "Destination: http://localhost.example/b")
	refused("DELETE", "/", "")
	refused("MOVE", "/dir/", "", "Destination: /here/dir/")
	refused("COPY", "/dir/", "", "Destination: /here/dir/inner/")

	p.Dial().Do("PUT", "/single", "new").WantStatus(204)
	p.Dial().Do("PUT", "/pattern/here/b", "b").WantStatus(201)
	p.Dial().Do("COPY", "/dir/", "", "Destination: /copy/").WantStatus(201)
	p.Dial().Do("DELETE", "/dir/", "").WantStatus(204)
	p.Dial().Do("DELETE", "/file", "").WantStatus(204)
	wantTree(t, p, "share", "absolute b=b copy copy/a=new here up")
	wantTree(t, p, "outside", "secret=secret")
}
