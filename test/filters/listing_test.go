package filters_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"image/gif"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

const listed = `
	server {
		listen {{listen}};
		autoindex on;
		location /round/ { alias pub/; autoindex_exact_size off; charset utf-8; }
		location /json/ { alias pub/; autoindex_format jsonp; }
		location /xml/ { alias pub/; autoindex_format xml; }
	}`

func TestListingsKeepNginxsLayout(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é", 51)
	p := config{HTTP: listed, Files: map[string]string{"pub/z/a": "", "pub/.hidden": "", "pub/a b": strings.Repeat("x", 10_800)}}.Start(t)
	touch := func(name string) {
		scenario.Must(t, os.Chtimes(p.Path(name), time.Time{}, time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)))
	}
	touch("pub/z")
	touch("pub/a b")
	const entries = "[\r\n" + `{ "name":"z", "type":"directory", "mtime":"Mon, 03 Feb 2020 04:05:06 GMT" },` + "\r\n" +
		`{ "name":"a b", "type":"file", "mtime":"Mon, 03 Feb 2020 04:05:06 GMT", "size":10800 }` + "\r\n]"
	p.Get("/json/").Want(200, entries).WantHeader("Content-Type", "application/json")
	p.Get("/json/?callback=my.list").Want(200, "/* callback */\r\nmy.list("+entries+");")
	p.Get("/json/?callback=a(1)b").WantStatus(400)
	p.Get("/xml/").Want(200, "<?xml version=\"1.0\"?>\r\n<list>\r\n<directory mtime=\"2020-02-03T04:05:06Z\">z</directory>\r\n"+
		"<file mtime=\"2020-02-03T04:05:06Z\" size=\"10800\">a b</file>\r\n</list>\r\n")
	page := func(title string, rows ...string) string {
		return "<html>\r\n<head><title>Index of " + title + "</title></head>\r\n<body>\r\n<h1>Index of " + title +
			"</h1><hr><pre><a href=\"../\">../</a>\r\n" + strings.Join(rows, "") + "</pre><hr></body>\r\n</html>\r\n"
	}
	row := func(href, label string, padding int, size string) string {
		return fmt.Sprintf("<a href=\"%s\">%s</a>%*s 03-Feb-2020 04:05 %s\r\n", href, label, padding, "", size)
	}
	p.Get("/pub/").Want(200, page("/pub/", row("z/", "z/", 48, "                  -"), row("a%20b", "a b", 47, "              10800")))
	p.WriteFile("pub/"+long, "12")
	touch("pub/" + long)
	p.Get("/round/").Want(200, page("/round/", row("z/", "z/", 48, "      -"), row("a%20b", "a b", 47, "    11K"),
		row(strings.Repeat("%C3%A9", 51), long[:2*47]+"..&gt;", 0, "      2")))
	p.Get("/pub/none/").WantStatus(404)
}

func TestFileNamesStayText(t *testing.T) {
	t.Parallel()
	names := []string{`"><img src=x onerror=alert(1)>`, "#?%41&amp;", "<script>alert(1)<", "a\nb\\", "javascript:alert(1)", "it's"}
	slices.Sort(names)
	files := map[string]string{"<b>/a": ""}
	for _, name := range names {
		files["pub/"+name] = name
	}
	p := config{HTTP: listed, Files: files}.Start(t)

	var fromHTML, fromJSON []string
	for _, link := range regexp.MustCompile(`<a href="([\w%.~-]+)">([^<>"]*)</a>`).FindAllStringSubmatch(p.Get("/pub/").Body, -1) {
		fromHTML = append(fromHTML, html.UnescapeString(link[2]))
		p.Get("/pub/"+link[1]).Want(200, html.UnescapeString(link[2]))
	}
	var entries []struct{ Name string }
	scenario.Must(t, json.Unmarshal([]byte(p.Get("/json/").Body), &entries))
	for _, e := range entries {
		fromJSON = append(fromJSON, e.Name)
	}
	for format, got := range map[string][]string{"html": fromHTML, "json": fromJSON, "xml": xmlNames(t, p)} {
		if !slices.Equal(got, names) {
			t.Errorf("%s lists %q, want %q", format, got, names)
		}
	}
	if body := p.Get("/%3Cb%3E/").WantStatus(200).Body; strings.Contains(body, "<b>") {
		t.Errorf("the folder's name became markup: %s", body)
	}
	for _, target := range []string{"/round/../../", "/round/%2e%2e/%2e%2e/", "/round/..%2f..%2f", "/pub/%00/"} {
		p.Get(target).WantStatus(400)
	}
}

func xmlNames(t *testing.T, p *scenario.Proxy) []string {
	var list struct {
		Names []string `xml:"file"`
	}
	scenario.Must(t, xml.Unmarshal([]byte(p.Get("/xml/").Body), &list))
	return list.Names
}

func TestOddNameLeavesXMLReadable(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx writes bytes that XML does not allow")
	p := config{HTTP: listed, Files: map[string]string{"pub/a\x01\xffb": ""}}.Start(t)
	if got := xmlNames(t, p); !slices.Equal(got, []string{"a\ufffd\ufffdb"}) {
		t.Fatalf("got %q", got)
	}
}

func TestAliasWithoutSlashListsNothingAboveIt(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx lists the parent folder")
	p := config{Files: map[string]string{"pub/a": ""}, HTTP: `server { listen {{listen}}; location /files { alias pub/; autoindex on; } }`}.Start(t)
	p.Get("/files/").WantStatus(200)
	p.Get("/files../").WantStatus(404)
	p.Get("/files%2e%2e/").WantStatus(404)
}

func TestRandomIndexPicksEveryVisibleFile(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx is usually built without this module")
	c := config{
		Files: map[string]string{"pub/a": "a", "pub/b": "b", "pub/.c": "c", "pub/d/.e": "e"},
		HTTP:  `server { listen {{listen}}; location / { random_index on; } }`,
	}.Start(t).Dial()
	seen := map[string]bool{}
	for range 60 {
		seen[c.Get("/pub/").WantStatus(200).Body] = true
	}
	if len(seen) != 2 || !seen["a"] || !seen["b"] {
		t.Fatalf("got %v, want a and b", seen)
	}
	c.Get("/pub/d/").WantStatus(403)
}

func TestEmptyGIFIsATransparentPixel(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `server { listen {{listen}}; location / { empty_gif; } }`, scenario.None).Dial()
	response := c.Get("/").WantHeader("Content-Type", "image/gif").WantHeader("Last-Modified", "Mon, 28 Sep 1970 06:00:00 GMT")
	pixel, err := gif.Decode(strings.NewReader(response.Body))
	scenario.Must(t, err)
	if _, _, _, alpha := pixel.At(0, 0).RGBA(); alpha != 0 || pixel.Bounds().Dx() != 1 {
		t.Fatalf("got %v with alpha %d", pixel.Bounds(), alpha)
	}
	c.Post("/", "").WantStatus(405)
}
