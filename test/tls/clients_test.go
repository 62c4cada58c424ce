package tls_test

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), scenario.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, scenario.Need(t, program), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func TestCurl(t *testing.T) {
	t.Parallel()
	p := start(t, verifying+`server { listen {{listen}} ssl; http2 on; ssl_verify_client on;
		return 200 "$server_protocol $ssl_protocol $ssl_client_s_dn"; }`,
		files{"site.pem": root.Issue("middle", certs.Authority).Issue("localhost").Bundle(), "client.pem": root.Issue("curl").Bundle()})
	_, port, _ := net.SplitHostPort(p.Addr())
	for flags, want := range map[string]string{"--http2": "HTTP/2.0 TLSv1.3 CN=curl", "--http1.1 --tls-max 1.2": "HTTP/1.1 TLSv1.2 CN=curl"} {
		got := run(t, "", "curl", append(strings.Fields("-q "+flags), "-sS", "--noproxy", "*", "--resolve", "localhost:"+port+":127.0.0.1",
			"--cacert", p.Path("root.pem"), "--cert", p.Path("client.pem"), "https://localhost:"+port)...)
		if got != want {
			t.Errorf("curl %s: got %q, want %q", flags, got, want)
		}
	}
}

func TestOpenSSLClientResumes(t *testing.T) {
	t.Parallel()
	p := start(t, own+`server { listen {{listen}} ssl; ssl_session_cache shared:s:1m; ssl_session_tickets off;
		return 200 "reused=$ssl_session_reused"; }`, nil)
	for _, version := range []string{"-tls1_2", "-tls1_3"} {
		for _, step := range [][2]string{{"-sess_out", "reused=."}, {"-sess_in", "reused=r"}} {
			got := run(t, "GET / HTTP/1.0\r\n\r\n", "openssl", "s_client", "-connect", p.Addr(), "-servername", "localhost", version,
				"-CAfile", p.Path("root.pem"), "-verify_return_error", "-ign_eof", step[0], p.Path("session"))
			// "closed" is how it reports a close_notify.
			if !strings.Contains(got, step[1]) || !strings.Contains(got, "closed") {
				t.Errorf("%s %s: want %q and a clean close, got:\n%s", version, step[0], step[1], got)
			}
		}
	}
}

func TestEncryptedClientHello(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx needs OpenSSL's ECH branch")
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	scenario.Must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	scenario.Must(t, err)
	content := slices.Concat([]byte("\x01\x00\x20\x00\x20"), key.PublicKey().Bytes(), []byte("\x00\x04\x00\x01\x00\x01\x20\x0bpublic.test\x00\x00"))
	list := append([]byte{0, byte(len(content) + 4), 0xfe, 0x0d, 0, byte(len(content))}, content...)
	p := start(t, own+`server { listen {{listen}} ssl; ssl_ech_file ech.pem;
		return 200 "$ssl_ech_status $ssl_ech_outer_server_name $ssl_server_name"; }`, files{"ech.pem": string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "ECHCONFIG", Bytes: list})))})

	config := hello{name: "secret.test"}.config()
	config.EncryptedClientHelloConfigList = list
	scenario.NewClient(t, tls.Client(p.Dial().Conn, config)).Get("/").Want(200, "SUCCESS public.test secret.test")
	hello{name: "open.test"}.dial(t, p.Addr()).Get("/").Want(200, "NOT_TRIED  open.test")
}
