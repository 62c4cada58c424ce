package examples_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestTheManualsFirstConfiguration(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/first-configuration.md")
	scenario.Must(t, err)
	_, text, _ := strings.Cut(string(page), "```nginx\n")
	text, _, _ = strings.Cut(text, "```")
	_, block, _ := strings.Cut(strings.TrimSuffix(text, "}\n"), "\nhttp {")

	app := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, "app ", r.URL.Path) })
	p := scenario.Config[struct{}]{
		HTTP:  strings.NewReplacer("127.0.0.1:3000", app.Addr, "127.0.0.1:8080", "{{listen}}").Replace(block),
		Files: map[string]string{"html/index.html": "file"},
	}.Start(t)
	c := p.Dial()
	c.Get("/").Want(200, "file")
	app.WantKept(1, func() { c.Get("/app/").Want(200, "app /") })
}
