package tls_test

import (
	"testing"

	"warmline/test/scenario"
)

const (
	textHeader   = "PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\r\n"
	signature    = "\r\n\r\n\x00\r\nQUIT\n"
	binaryHeader = signature + "\x21\x11\x00\x15" + "\xc0\x00\x02\x01\xc0\x00\x02\x02\x04\xd2\x01\xbb" + "\x02\x00\x06a.test"
)

func TestPROXYHeaderNamesTheClient(t *testing.T) {
	t.Parallel()
	p := start(t, own+`real_ip_header proxy_protocol;
		server { listen {{listen}} proxy_protocol; listen {{listen "tls"}} ssl proxy_protocol; set_real_ip_from 127.0.0.1;
			return 200 "$remote_addr|$proxy_protocol_port|$proxy_protocol_server_addr|$proxy_protocol_tlv_authority"; }
		server { listen {{listen "wary"}} proxy_protocol; set_real_ip_from 192.0.2.9; return 200 "$remote_addr|$proxy_protocol_addr"; }`, nil)

	for header, want := range map[string]string{
		textHeader:                     "192.0.2.1|1234|192.0.2.2|",
		binaryHeader:                   "192.0.2.1|1234|192.0.2.2|a.test",
		"PROXY TCP6 ::2 ::3 1 2\r\n":   "::2|1|::3|",
		"PROXY UNKNOWN\r\n":            "127.0.0.1|||",
		signature + "\x20\x00\x00\x00": "127.0.0.1|||",
	} {
		client := p.Dial().Send(header)
		client.Get("/").Want(200, want)
		client.Get("/").Want(200, want)
		secured, err := hello{}.over(t, scenario.Dial(t, p.AddrOf("tls")).Send(header).Conn)
		scenario.Must(t, err)
		scenario.NewClient(t, secured).Get("/").Want(200, want)
	}
	scenario.Dial(t, p.AddrOf("wary")).Send(textHeader).Get("/").Want(200, "127.0.0.1|192.0.2.1")
	p.Dial().Send(scenario.Request("GET", "/", "")).WantClosed()
	p.WaitFor("error.log", `broken header: "GET / .*while reading PROXY protocol`)

	scenario.Differs(t, "a header may arrive in pieces")
	slow := p.Dial().Send(binaryHeader[:14])
	p.Dial().Send(textHeader).Get("/").WantStatus(200) // by now the first piece has been seen
	slow.Send(binaryHeader[14:]).Get("/").Want(200, "192.0.2.1|1234|192.0.2.2|a.test")
}
