package files_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func replace(t *testing.T, p *scenario.Proxy, name, content string) {
	p.WriteFile("next", content)
	scenario.Must(t, os.Rename(p.Path("next"), p.Path(name)))
}

func TestOpenFileCacheHoldsWhatItLearnedWhileThatIsValid(t *testing.T) {
	t.Parallel()
	p := site(t, `open_file_cache max=10; open_file_cache_valid 1h;
		location /errors/ { open_file_cache_errors on; }
		location /brief/ { open_file_cache_valid 1s; }`, map[string]string{"a": "old", "brief/a": "old"})
	p.Get("/a").Want(200, "old")
	p.Get("/brief/a").Want(200, "old")
	p.Get("/b").WantStatus(404)
	p.Get("/errors/b").WantStatus(404)
	replace(t, p, "a", "newer")
	replace(t, p, "brief/a", "newer")
	p.WriteFile("b", "made")
	p.WriteFile("errors/b", "made")

	p.Get("/a").Want(200, "old")
	p.Get("/b").Want(200, "made")
	p.Get("/errors/b").WantStatus(404)
	scenario.Eventually(t, "the new file", func() bool { return p.Get("/brief/a").Body == "newer" })
}

func TestOpenFileCacheKeepsNoMoreThanItsMaximum(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for i := range 40 {
		files[fmt.Sprint("many/", i)] = fmt.Sprint(i)
	}
	p := site(t, `open_file_cache max=4;`, files)
	client := p.Dial()
	for name, content := range files {
		client.Get("/"+name).Want(200, content)
	}
	held := func() (n int) {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Worker()))
		for _, link := range links {
			path, _ := os.Readlink(link)
			n += strings.Count(path, "/many/")
		}
		return n
	}
	if n := held(); n < 1 || n > 4 {
		t.Errorf("%d files are open", n)
	}
	p.Reload("server { listen {{listen}}; }")
	scenario.Eventually(t, "the old configuration's files to be closed", func() bool { return held() == 0 })
}

func TestDisableSymlinks(t *testing.T) {
	t.Parallel()
	p := site(t, `location /on/ { alias {{dir}}/; disable_symlinks on; open_file_cache max=9; }
		location /owner/ { alias {{dir}}/; disable_symlinks if_not_owner; }
		location /from/ { alias {{dir}}/folder-link/; disable_symlinks on from=$document_root; }
		location /try/ { alias {{dir}}/; disable_symlinks on; try_files /link /folder/a =410; }`,
		map[string]string{"folder/a": "inside", "b": "linked"})
	for link, target := range map[string]string{"link": "b", "folder-link": "folder", "folder/link": "a", "foreign": "b"} {
		scenario.Must(t, os.Symlink(target, p.Path(link)))
	}
	for range 2 {
		for path, status := range map[string]int{
			"/link": 200, "/folder-link/a": 200, "/on/folder/a": 200, "/on/link": 403, "/on/folder-link/a": 404,
			"/owner/link": 200, "/owner/folder-link/a": 200, "/from/a": 200, "/from/link": 403,
		} {
			if got := p.Get(path).Status; got != status {
				t.Errorf("%s: got %d, want %d", path, got, status)
			}
		}
	}
	p.Get("/try/").Want(200, "inside")
	if err := os.Lchown(p.Path("foreign"), 1, 1); err != nil {
		scenario.Unavailable(t, "giving a link away needs root")
	}
	p.Get("/owner/foreign").WantStatus(403)
}
