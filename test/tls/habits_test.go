package tls_test

import (
	"crypto/tls"
	"io"
	"slices"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestRecordsGrowAndTheSystemProfileServes(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "these are patches")
	p := start(t, own+`server {
		listen {{listen}} ssl; ssl_ciphers PROFILE=SYSTEM;
		ssl_dyn_rec_enable on; ssl_dyn_rec_size_lo 1000; ssl_dyn_rec_size_hi 3k; ssl_dyn_rec_threshold 2; ssl_dyn_rec_timeout 60000;
	}`, files{"large": strings.Repeat("x", 100_000)})
	conn, err := tls.Dial("tcp", p.Addr(), &tls.Config{InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12})
	scenario.Must(t, err)
	scenario.NewClient(t, conn).Send(scenario.Request("GET", "/large", "", "Connection: close"))
	var sizes []int
	for room := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = conn.Read(room) // one record at a time
		sizes = append(sizes, n)
	}
	if err != io.EOF || len(sizes) < 5 || !slices.Equal(sizes[:5], []int{1000, 1000, 3072, 3072, 16384}) {
		t.Errorf("got records of %v, %v", sizes, err)
	}
}
