package backends_test

import (
	"bufio"
	"crypto/md5"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"warmline/test/scenario"
)

type phpSite struct{ Addr, Root, Upstream, Location string }

func servePHP(t *testing.T, site phpSite) *scenario.Proxy {
	t.Helper()
	return scenario.Config[phpSite]{Files: confFiles(t), Data: site, HTTP: `
		keepalive_requests 100000;
		upstream php { server {{.Addr}}; {{.Upstream}} }
		server {
			listen {{listen}};
			root {{.Root}};
			location / {
				include fastcgi.conf;
				fastcgi_pass php;
				fastcgi_keep_conn on;
				{{.Location}}
			}
		}`}.Start(t)
}

const hello = `<?php echo "hello";`

func TestPHPConnectionsAreKept(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 16)
	php.write("hello.php", hello)
	front := counted(t, php.Addr)
	repeat(t, servePHP(t, phpSite{Addr: front.Addr, Root: php.Dir}), 8, 1250, "/hello.php", "hello")
	// Eight clients need 16, as each connection ends after 1,000 requests. Stalls of the machine cost a dozen more.
	if n := front.Accepted.Load(); n > 100 {
		t.Fatalf("10,000 requests opened %d connections", n)
	}
	t.Logf("%d connections", front.Accepted.Load())
}

func TestRestartingPHPCostsNoError(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 8)
	php.write("hello.php", hello)
	p := servePHP(t, phpSite{Addr: php.Addr, Root: php.Dir})
	for range 2 {
		repeat(t, p, 4, 20, "/hello.php", "hello")
		php.stop()
		php.start()
		p.Dial().Post("/hello.php", "a=1").Want(200, "hello")
	}
}

func TestPHPChildrenThatRetireCostNoError(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx may retry on another connection that is just as dead")
	php := startPHP(t, 8, "pm.max_requests = 25")
	php.write("hello.php", hello)
	repeat(t, servePHP(t, phpSite{Addr: php.Addr, Root: php.Dir}), 8, 100, "/hello.php", "hello")
}

// The read timeout is what fails a request that waits behind an idle connection, which lasts for a minute.
func TestKeptConnectionsDoNotStarveClientsOfPHPChildren(t *testing.T) {
	scenario.Differs(t, "nginx leaves requests waiting behind its idle connections")
	for name, c := range map[string]struct {
		children, clients int
		keepalive         string
	}{"auto": {4, 64, ""}, "written": {4, 64, "keepalive 64;"}, "two children": {2, 5, "keepalive 8;"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			php := startPHP(t, c.children)
			php.write("work.php", `<?php usleep(2000); echo "done";`)
			p := servePHP(t, phpSite{Addr: php.Addr, Root: php.Dir, Upstream: c.keepalive, Location: "fastcgi_read_timeout 15s;"})
			repeat(t, p, c.clients, 1, "/work.php", "done")
			repeat(t, p, c.clients, 15, "/work.php", "done")
		})
	}
}

func TestPHPGetsFormsAndPaths(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 2)
	php.write("index.php", `<?php
		error_log("two\nlines");
		http_response_code(201);
		setcookie("a", "1"); setcookie("b", "2");
		echo implode("|", [$_POST["name"] ?? "", $_GET["q"] ?? "", $_SERVER["SCRIPT_NAME"], $_SERVER["PATH_INFO"] ?? "", $_SERVER["HTTP_HOST"]]);`)
	p := servePHP(t, phpSite{Addr: php.Addr, Root: php.Dir, Location: `
		fastcgi_index index.php;
		fastcgi_split_path_info ^(.+?\.php)(/.*)$;
		fastcgi_param PATH_INFO $fastcgi_path_info if_not_empty;`})
	c, form := p.Dial(), "Content-Type: application/x-www-form-urlencoded"
	c.Post("/index.php/a%20b/c.php?q=1", "name=Zo%C3%AB", form).Want(201, "Zoë|1|/index.php|/a b/c.php|localhost").
		WantHeader("Set-Cookie", "a=1, b=2").WantHeader("Status", "")
	c.Get("/", "Host: Example.COM:81").Want(201, "||/index.php||example.com:81")
	c.Send("POST / HTTP/1.1\r\nHost: a\r\n"+form+"\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nnam\r\n3\r\ne=x\r\n0\r\n\r\n").
		Receive("POST").Want(201, "x||/index.php||a")
	c.Get("/missing.php").WantStatus(404)
	p.WaitFor("error.log", `FastCGI sent in stderr: "PHP message: two`)
}

func TestPHPTakesA100MBFile(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 1, "php_admin_value[upload_max_filesize] = 200M", "php_admin_value[post_max_size] = 200M")
	php.write("upload.php", `<?php $f = $_FILES["f"]; echo $f["name"], " ", $f["size"], " ", md5_file($f["tmp_name"]);`)
	c := servePHP(t, phpSite{Addr: php.Addr, Root: php.Dir, Location: "client_max_body_size 0;"}).Dial()
	const size, before, after = 100 << 20, "--edge\r\nContent-Disposition: form-data; name=\"f\"; filename=\"big.bin\"\r\n\r\n", "\r\n--edge--\r\n"
	c.Send(fmt.Sprintf("POST /upload.php HTTP/1.1\r\nHost: a\r\nContent-Type: multipart/form-data; boundary=edge\r\nContent-Length: %d\r\n\r\n%s",
		len(before)+size+len(after), before))
	sum := md5.New()
	_, err := io.CopyN(io.MultiWriter(c.Conn, sum), rand.NewChaCha8([32]byte{}), size)
	scenario.Must(t, err)
	c.Send(after).Receive("POST").Want(200, fmt.Sprintf("big.bin %d %x", size, sum.Sum(nil)))
}

func TestPHPStreamsWhatItFlushes(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 1)
	php.write("stream.php", `<?php
		header("X-Accel-Buffering: no");
		foreach (["one", "two"] as $part) {
			echo "$part\n";
			flush();
			while (!file_exists(__DIR__ . "/$part")) { usleep(2000); }
		}`)
	head, err := servePHP(t, phpSite{Addr: php.Addr, Root: php.Dir}).Dial().Send(scenario.Request("GET", "/stream.php", "")).ReceiveHead("GET")
	scenario.Must(t, err)
	defer func() { _ = head.Body.Close() }()
	body := bufio.NewReader(head.Body)
	for _, part := range []string{"one", "two"} {
		if line, err := body.ReadString('\n'); line != part+"\n" {
			t.Fatalf("got %q, %v; want %q", line, err, part)
		}
		php.write(part, "")
	}
	if rest, err := io.ReadAll(body); len(rest) > 0 || err != nil {
		t.Fatalf("after the last part: %q, %v", rest, err)
	}
}

func TestPHPExample(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 2)
	front, files := counted(t, php.Addr), confFiles(t)
	files["www/index.php"], files["www/site.css"] = projectFile(t, "examples/php/www/index.php"), strings.Repeat(" ", 8)
	c := scenario.Config[struct{}]{HTTP: example(t, "php", "127.0.0.1:9000", front.Addr), Files: files}.Start(t).Dial()
	c.Get("/").Want(200, "PHP answers /\n")
	c.Get("/posts/1?a=b").Want(200, "PHP answers /posts/1?a=b\n")
	c.Get("/site.css").WantStatus(200).WantHeader("Content-Type", "text/css")
	c.Get("/site.css/x.php").WantStatus(404)
	front.WantConnections(1)
}

// finishEarly answers, and under "?hold" then works until the test ends.
const finishEarly = `<?php echo "done"; fastcgi_finish_request(); if (isset($_GET["hold"])) sleep(3600);`

func TestNoRequestWaitsBehindAScriptThatWorksOn(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 4, "[socket]", "listen = $pool.sock", "listen.mode = 0666", "pm = static", "pm.max_children = 4")
	php.write("early.php", finishEarly)
	c := scenario.Config[*server]{Files: confFiles(t), Data: php, HTTP: `
		upstream php { server unix:{{.Dir}}/socket.sock; keepalive 4; }
		include fastcgi.conf; fastcgi_keep_conn on; fastcgi_read_timeout 10s;
		server { listen {{listen}}; root {{.Dir}};
			location / { if ($arg_bare) { fastcgi_pass {{.Addr}}; } if ($arg_block) { fastcgi_pass php; } } }`}.Start(t).Dial()
	ways := []string{"bare=1", "block=1"}
	if scenario.Nginx != "" {
		ways = ways[:1] // with a block, it waits
	}
	for _, way := range ways {
		c.Get("/early.php?hold&"+way).Want(200, "done")
		c.Post("/early.php?hold&"+way, "a=1").Want(200, "done")
		c.Get("/early.php?"+way).Want(200, "done")
	}
}

func TestWithoutABlockNoPHPChildIsHeld(t *testing.T) {
	t.Parallel()
	php := startPHP(t, 2)
	php.write("hello.php", hello)
	front := counted(t, php.Addr)
	p := scenario.Config[phpSite]{Files: confFiles(t), Data: phpSite{Addr: front.Addr, Root: php.Dir}, HTTP: `
		server { listen {{listen}}; root {{.Root}}; location / { include fastcgi.conf; fastcgi_pass {{.Addr}}; fastcgi_keep_conn on; } }`}.Start(t)
	repeat(t, p, 2, 3, "/hello.php", "hello")
	front.WantConnections(6)
	scenario.Eventually(t, "the connections to close", func() bool { return front.Open() == 0 })
}
