package browser

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestBrowserReportsErrorsAndReachesOnlyWhatItIsGiven(t *testing.T) {
	scenario.Differs(t, "no proxy takes part")
	page := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<html><h1>Hello</h1><script>throw new Error("oops")</script>`)
	})
	hidden := scenario.Serve(t, http.NotFound)
	b := Start(t, page.Addr)
	b.Open("http://" + page.Addr + "/")
	if text, errors := b.Text("h1"), b.Errors(); text != "Hello" || len(errors) != 1 || !strings.Contains(errors[0], "oops") {
		t.Errorf("got heading %q and errors %q", text, errors)
	}
	if Eval[bool](b, `fetch("http://`+hidden.Addr+`/", {mode: "no-cors"}).then(() => true, () => false)`) {
		t.Error("the browser reached a server that it was not given")
	}
	hidden.WantConnections(0)
}
