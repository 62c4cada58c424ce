package tls_test

// These tests use the openssl command for what Go can neither write nor say.

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

// A folder is where openssl runs.
type folder struct {
	t   *testing.T
	dir string
}

func newFolder(t *testing.T, content files) folder {
	f := folder{t, t.TempDir()}
	for name, text := range content {
		scenario.Must(t, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
	}
	return f
}

func (f folder) command(args string) *exec.Cmd {
	cmd := exec.Command(scenario.Need(f.t, "openssl"), strings.Fields(args)...)
	cmd.Dir = f.dir
	return cmd
}

func (f folder) output(args string) string {
	f.t.Helper()
	text, err := f.command(args).Output()
	scenario.Must(f.t, err)
	return string(text)
}

// selfSigned returns a key and its certificate.
func (f folder) selfSigned(args string) string {
	return f.output("req -x509 -subj /CN=app -days 1 -noenc -keyout - " + args)
}

// serve runs "openssl s_server" with the certificate in app.pem.
func (f folder) serve(args string) string {
	addr := scenario.FreeAddr(f.t)
	scenario.Run(f.t, addr, f.command("s_server -www -cert app.pem -accept "+addr+" "+args))
	return addr
}

// get returns all that "openssl s_client" prints for a request.
func (f folder) get(addr, path, args string) string {
	cmd := f.command("s_client -ign_eof -connect " + addr + " " + args)
	cmd.Stdin = strings.NewReader("GET " + path + " HTTP/1.0\r\n\r\n")
	text, _ := cmd.CombinedOutput() // some of the handshakes are meant to fail
	return string(text)
}

const (
	ecKey  = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 "
	pssKey = "-newkey rsa-pss -pkeyopt rsa_keygen_bits:2048 "
)

func passingTo(t *testing.T, addr, settings string, more files) *scenario.Proxy {
	return configure(`server { listen {{listen}}; location / { proxy_pass https://{{.}}; `+settings+` } }`, more, addr).Start(t)
}

func TestNegativeSerialNumbers(t *testing.T) {
	t.Parallel()
	negative := newFolder(t, nil).selfSigned(ecKey + "-set_serial -5")
	f := newFolder(t, files{"app.pem": negative})
	passingTo(t, f.serve(""), "", nil).Get("/").WantStatus(200)

	p := start(t, own+`server { listen {{listen}} ssl; ssl_verify_client optional_no_ca; return 200 <$ssl_client_serial>; }`, nil)
	if text := f.get(p.Addr(), "/", "-cert app.pem"); !strings.Contains(text, "<-05>") {
		t.Errorf("got:\n%s", text)
	}
}

func TestBackendMayAskForACertificateInASecondHandshake(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx shows s_server no certificate here, and would not reuse the connection")
	addr := scenario.FreeAddr(t)
	cmd := newFolder(t, files{"app.pem": site.Bundle()}).command("s_server -tls1_2 -cert app.pem -accept " + addr)
	keyboard, err := cmd.StdinPipe()
	scenario.Must(t, err)
	backend := scenario.Run(t, addr, cmd)
	typeAfter := func(output, input string) {
		scenario.Eventually(t, output, func() bool { return strings.Contains(backend.Output(), output) })
		fmt.Fprint(keyboard, input)
	}
	client := passingTo(t, addr, "proxy_ssl_certificate client.pem; proxy_ssl_certificate_key client.pem;",
		files{"client.pem": root.Issue("the client", certs.RSA).Bundle()}).Dial()

	client.Send(scenario.Request("GET", "/first", ""))
	typeAfter("GET /first", "R\n")
	typeAfter("the client", scenario.Answer(200, "one"))
	client.Receive("GET").Want(200, "one")

	client.Send(scenario.Request("GET", "/second", ""))
	typeAfter("GET /second", scenario.Answer(200, "two"))
	client.Receive("GET").Want(200, "two")
}

func TestBackendMayAnswerWithoutFinishingTheRenegotiation(t *testing.T) {
	t.Parallel()
	for _, cipher := range []string{"AESGCM", "CHACHA20", "ECDHE+SHA1"} {
		addr := newFolder(t, files{"app.pem": site.Bundle()}).serve("-tls1_2 -cipher " + cipher)
		passingTo(t, addr, "", nil).Get("/reneg").WantStatus(200) // a path that s_server knows
	}
}

func TestOCSPResponsesInEverySignatureScheme(t *testing.T) {
	t.Parallel()
	for key, signing := range map[string]string{
		"-newkey ed25519":  "",
		"-newkey rsa:2048": "-rsigopt rsa_padding_mode:pss",
		pssKey:             "-resp_no_certs",
	} {
		authority := newFolder(t, nil).selfSigned(key + " -subj /CN=authority -addext basicConstraints=critical,CA:true")
		issuing := newFolder(t, files{"ca.pem": authority})
		f := newFolder(t, files{
			"ca.pem":    authority,
			"app.pem":   issuing.selfSigned(ecKey + "-CA ca.pem -set_serial 16"),
			"other.pem": issuing.selfSigned(ecKey + "-CA ca.pem -set_serial 17"),
			"index":     "V\t491231000000Z\t\t10\tunknown\t/CN=a\nR\t491231000000Z\t200101000000Z\t11\tunknown\t/CN=b\n",
		})
		answer := f.output("ocsp -index index -CA ca.pem -rsigner ca.pem -issuer ca.pem -cert app.pem -cert other.pem " +
			"-no_nonce -ndays 1 -noverify -out /dev/null -respout - " + signing)
		responder := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/ocsp-response")
			fmt.Fprint(w, answer)
		})
		p := configure(own+`server { listen {{listen}} ssl; ssl_verify_client on; ssl_client_certificate ca.pem;
			ssl_ocsp on; ssl_ocsp_responder http://{{.Addr}}; add_header X-Verify $ssl_client_verify always; }`,
			files{"ca.pem": authority}, responder).Start(t)
		for name, want := range map[string]string{"app.pem": "SUCCESS", "other.pem": "FAILED:certificate revoked"} {
			if text := f.get(p.Addr(), "/ok", "-cert "+name); !strings.Contains(text, "X-Verify: "+want) {
				t.Errorf("%s, %s: want %s in:\n%s", key, name, want, text)
			}
		}
	}
}

func TestRecordsKeepToTheLengthThatAClientAsksFor(t *testing.T) {
	t.Parallel()
	const size, overhead = 20000, 64
	p := start(t, own+`server { listen {{listen}} ssl; }`, files{"large": strings.Repeat("x", size)})
	header := regexp.MustCompile(`<<< .*RecordHeader.*\n +17 .. .. (..) (..)`)
	for version, most := range map[string]int{"-tls1_2": 512, "-tls1_3": 2048} {
		f := newFolder(t, nil)
		f.get(p.Addr(), "/large", fmt.Sprint(version, " -msg -msgfile messages -maxfraglen ", most))
		messages, err := os.ReadFile(filepath.Join(f.dir, "messages"))
		scenario.Must(t, err)
		total, largest := 0, 0
		for _, found := range header.FindAllStringSubmatch(string(messages), -1) {
			length, _ := strconv.ParseUint(found[1]+found[2], 16, 16)
			total += int(length)
			largest = max(largest, int(length))
		}
		if total < size || largest > most+overhead {
			t.Errorf("%s: %d bytes came in records of up to %d, want at most %d", version, total, largest, most)
		}
	}
}

// The hints go by the text of crypto/tls's errors, which may change with Go.
func TestWhatGoCannotDoIsExplained(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "OpenSSL can do all of this")
	f := newFolder(t, nil)
	pss := f.selfSigned(pssKey)
	largeOID := f.selfSigned(ecKey + "-addext 2.25.271828182845904523536028747135266249775=ASN1:UTF8String:note")
	for want, bundle := range map[string]string{"RSA-PSS, which Go lacks": pss, "malformed extension OID.*issue it again": largeOID} {
		p := passingTo(t, newFolder(t, files{"app.pem": bundle}).serve(""), "", nil)
		p.Get("/").WantStatus(502)
		p.WaitFor("error.log", want)
	}
	output, ok := check(t, `server { listen {{listen}} ssl; ssl_certificate pss.pem; ssl_certificate_key pss.pem; }`, files{"pss.pem": pss})
	if ok || !strings.Contains(output, "RSA-PSS") || !strings.Contains(output, "ordinary RSA key") {
		t.Errorf("got:\n%s", output)
	}

	p := start(t, `server { listen {{listen}} ssl; error_log info.log info; ssl_verify_client optional_no_ca;
		ssl_certificate rsa.pem; ssl_certificate_key rsa.pem; }`, files{"rsa.pem": root.Issue("rsa", certs.RSA).Bundle()})
	f = newFolder(t, files{"odd.pem": largeOID})
	for args, want := range map[string]string{
		"-servername a.test.": "ends in a dot",
		"-cert odd.pem":       "client's certificate breaks the rules",
		"-cipher ECDHE:@SECLEVEL=0 -tls1_2 -sigalgs RSA+SHA1": "does not sign with SHA-1",
		"-cipher ECDHE:@SECLEVEL=0 -tls1":                     "need @SECLEVEL=0 in ssl_ciphers",
	} {
		f.get(p.Addr(), "/", args)
		p.WaitFor("info.log", want)
	}
}
