package guards_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

const guarded = `server { listen {{listen}}; auth_basic "Staff only"; auth_basic_user_file users; }`

func TestEveryKindOfHashTakesItsPasswordAlone(t *testing.T) {
	t.Parallel()
	hashes := map[string]string{ // of "password"
		"plain":  "{PLAIN}password",
		"sha":    "{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=",
		"ssha":   "{SSHA}QCdIktL+AaarHg+95cIrgxLRB4BOYUNs",
		"apr1":   "$apr1$NaCl$VV0V0xr3nAdp5mi8MKiuv/",
		"md5":    "$1$NaCl$U6g5Vyj8KbVdIIlU9bTeU1",
		"des":    "Na3eD25AE5/zI",
		"bcrypt": "$2y$04$abcdefghijklmnopqrstuughE8Ev8uGFaUgY2cNEySvxngrb/Jzdm",
		"sha256": "$5$NaCl$8/OjNSQOAAHmmyQvNzSfdRoIATLniU/krvWPuKAZ1T1",
		"sha512": "$6$rounds=1000$NaCl$LWpLBoywVmbkkNxlPx9dMND/xiiORz5bxy./3WqeI0B2tmTT7WB.KawCkQIE83HPi8YTFp1bq9M0uGa9Ilb5f1",
	}
	refused := []string{"#gone", "gone", "nobody", "bare", "empty"}
	if scenario.Nginx != "" {
		refused = refused[:3]
		for _, name := range []string{"md5", "des", "bcrypt", "sha256", "sha512"} {
			delete(hashes, name) // nginx leaves these, and bare text, to crypt(3), which some builds lack
		}
	}
	users := "# staff\r\n\r\nbare:password\r\nempty:\r\n#gone:{PLAIN}password\r\n"
	for name, hash := range hashes {
		users += name + ":" + hash + ":a comment\r\n"
	}
	c := config{HTTP: guarded, Files: map[string]string{"users": users, "index.html": "page"}}.Start(t).Dial()
	c.Get("/").WantStatus(401).WantHeader("WWW-Authenticate", `Basic realm="Staff only"`)
	for name, hash := range hashes {
		c.Get("/", basic(name, "password")).Want(200, "page")
		for _, wrong := range []string{"", "Password", "passwor", hash} {
			c.Get("/", basic(name, wrong)).WantStatus(401)
		}
	}
	for _, name := range refused {
		c.Get("/", basic(name, "password")).WantStatus(401)
	}
	c.Get("/", "Authorization: Basic !!!").WantStatus(401)
}

func TestChangedUserFileAppliesAtOnce(t *testing.T) {
	t.Parallel()
	p := config{HTTP: guarded, Files: map[string]string{"users": "ann:{PLAIN}one\n", "index.html": "page"}}.Start(t)
	c := p.Dial()
	written, err := os.Stat(p.Path("users"))
	scenario.Must(t, err)
	// Only a file that has been left alone for two seconds is remembered.
	scenario.Eventually(t, "the file to settle", func() bool {
		c.Get("/", basic("ann", "one")).WantStatus(200)
		return time.Since(written.ModTime()) > 2200*time.Millisecond
	})
	c.Get("/", basic("ann", "one")).WantStatus(200)
	c.Get("/", basic("ann", "two")).WantStatus(401)
	for _, change := range [][2]string{{"one", "two"}, {"two", "six"}} {
		p.WriteFile("users", "ann:{PLAIN}"+change[1]+"\n")
		c.Get("/", basic("ann", change[0])).WantStatus(401)
		c.Get("/", basic("ann", change[1])).WantStatus(200)
	}
	scenario.Must(t, os.Remove(p.Path("users")))
	c.Get("/", basic("ann", "six")).WantStatus(403)
}

func TestSatisfy(t *testing.T) {
	t.Parallel()
	c := config{Files: map[string]string{"users": "ann:{PLAIN}pw\n", "any": "in", "all": "in", "local": "in"}, HTTP: `
		server {
			listen {{listen}};
			auth_basic staff;
			auth_basic_user_file users;
			auth_request /check;
			location /any { satisfy any; deny all; }
			location /local { satisfy any; allow 127.0.0.1; }
			location /all { }
			location = /check { if ($http_x_token = good) { return 204; } return 403; }
		}`}.Start(t).Dial()
	const token = "X-Token: good"
	c.Get("/any").WantStatus(401)
	c.Get("/any", token).Want(200, "in").WantHeader("WWW-Authenticate", "")
	c.Get("/any", basic("ann", "pw")).Want(200, "in")
	c.Get("/local").Want(200, "in")
	c.Get("/all", token).WantStatus(401)
	c.Get("/all", basic("ann", "pw")).WantStatus(403)
	c.Get("/all", basic("ann", "pw"), token).Want(200, "in")
}

func authService(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path != "/check" {
		fmt.Fprintf(w, "%s sent %s", r.Header.Get("X-User"), body)
		return
	}
	w.Header().Set("X-User", fmt.Sprintf("ann(%s,%s)", body, r.Header.Get("X-Size")))
	w.Header().Set("WWW-Authenticate", "Bearer")
	status := http.StatusUnauthorized
	_, _ = fmt.Sscan(r.Header.Get("X-Verdict"), &status)
	w.WriteHeader(status)
}

const delegated = `
	server {
		listen {{listen}};
		location / {
			auth_request /check;
			auth_request_set $user $upstream_http_x_user;
			proxy_set_header X-User $user;
			proxy_pass http://{{.}};
		}
		location = /check { internal; proxy_pass http://{{.}}; proxy_set_header X-Size $content_length; %s }
	}`

func TestAuthRequestDecidesAndPassesOnWhatItLearned(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, fmt.Sprintf(delegated, `proxy_pass_request_body off; proxy_set_header Content-Length "";`),
		scenario.Serve(t, authService).Addr)
	p.Dial().Post("/", "order", "X-Verdict: 204", "X-User: forged").Want(200, "ann(,5) sent order")
	p.Get("/").WantStatus(401).WantHeader("WWW-Authenticate", "Bearer")
	p.Get("/", "X-Verdict: 403").WantStatus(403)
	for _, status := range []string{"302", "404", "500"} {
		p.Get("/", "X-Verdict: "+status).WantStatus(500)
	}
	p.Get("/check").WantStatus(404)
}

func TestAuthRequestNeverAnnouncesTheBody(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx sends Content-Length without the body, and the service waits for it")
	c := scenario.Start(t, fmt.Sprintf(delegated, "proxy_method POST;"), scenario.Serve(t, authService).Addr).Dial()
	for _, body := range []string{"order", strings.Repeat("x", 100_000)} {
		c.Post("/", body, "X-Verdict: 200").Want(200, fmt.Sprintf("ann(,%d) sent %s", len(body), body))
	}
}

func TestAuthServiceThatIsDownLetsNobodyIn(t *testing.T) {
	t.Parallel()
	scenario.Start(t, fmt.Sprintf(delegated, ""), scenario.FreeAddr(t)).Get("/").WantStatus(500)
}
