package serving_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestAnErrorPageHasNoDateOfItsOwn(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{Files: map[string]string{"sorry": "sorry"}, HTTP: `server { listen {{listen}};
		error_page 404 /sorry;
		location /fine { error_page 404 =200 /sorry; }
		location /own { error_page 404 = /sorry; } }`}.Start(t)
	p.Get("/missing").Want(404, "sorry").WantHeader("Last-Modified", "")
	for _, path := range []string{"/sorry", "/fine", "/own"} {
		if p.Get(path).Want(200, "sorry").Header.Get("Last-Modified") == "" {
			t.Errorf("%s has no Last-Modified", path)
		}
	}
}

func TestARedirectToNothingHasAnEmptyLocation(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `server { listen {{listen}}; return 302 $arg_next; }`, scenario.None)
	if got := p.Get("/").WantStatus(302).Header["Location"]; len(got) != 1 || got[0] != "" {
		t.Errorf("got the Location %q", got)
	}
}
