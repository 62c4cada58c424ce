package guards_test

import (
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"warmline/test/scenario"
)

func TestPasswordsOfClientsThatLeftAreNotHashed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx hashes on its workers, for every request")
	const clients = 400
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), 9)
	scenario.Must(t, err)
	p := config{
		HTTP:  `log_format short $status; access_log access.log short;` + guarded,
		Files: map[string]string{"users": "a:" + string(hash), "index.html": "page"},
	}.Start(t)
	var flood []*scenario.Client
	for range clients {
		flood = append(flood, p.Dial().Send(scenario.Request("GET", "/", "", basic("a", "wrong"))))
	}
	p.Get("/").WantStatus(401) // needs no hash, and comes after all of those
	for _, c := range flood {
		c.Close()
	}
	p.Get("/", basic("a", "right")).Want(200, "page")
	scenario.Eventually(t, "every request to end", func() bool { return strings.Count(p.File("access.log"), "\n") == clients+2 })
	if dropped := strings.Count(p.File("access.log"), "499"); dropped == 0 {
		t.Error("every password was hashed")
	}
}
