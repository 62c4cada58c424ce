package apps_test

import (
	"crypto/md5"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

const dokuwikiSite = `
	include {{.Conf}}/mime.types;
	sendfile on; gzip on;
	server {
		listen {{listen}};
		root {{.Root}};
		index doku.php;
		client_max_body_size 4M;
		client_body_buffer_size 128k;

		location ~ /(conf/|bin/|inc/|vendor/|install.php) { deny all; }
		location ~ ^/data/ { internal; }
		location ~ ^/lib.*\.(js|css|gif|png|ico|jpg|jpeg|svg)$ { expires 365d; }
		location / { try_files $uri $uri/ @dokuwiki; }
		location @dokuwiki {
			rewrite ^/_media/(.*) /lib/exe/fetch.php?media=$1 last;
			rewrite ^/_detail/(.*) /lib/exe/detail.php?media=$1 last;
			rewrite ^/_export/([^/]+)/(.*) /doku.php?do=export_$1&id=$2 last;
			rewrite ^/(.*) /doku.php?id=$1&$args last;
		}
		location ~ \.php$ {
			try_files $uri $uri/ /doku.php;
			include {{.Conf}}/fastcgi_params;
			fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
			fastcgi_pass unix:{{.Socket}};
		}
	}`

type wiki struct{ Root, Conf, Socket string }

// installWiki lays Debian's files out as DokuWiki's own archive does, with conf and data under the root.
func installWiki(t *testing.T) wiki {
	code := filepath.Dir(scenario.Need(t, "/usr/share/dokuwiki/doku.php"))
	dir := scenario.Dir(t)
	conf, err := filepath.Abs("../../conf")
	scenario.Must(t, err)
	w := wiki{dir + "/wiki", conf, dir + "/php.sock"}
	out, err := exec.Command("sh", "-ec", `cp -rL "$0" "$1"; cd "$1"; rm inc/preload.php; mkdir conf data
		cp /etc/dokuwiki/*.conf /etc/dokuwiki/*.json conf
		for name in dokuwiki license mediameta plugins.required; do cp /etc/dokuwiki/$name.php conf; done
		cd data; mkdir attic cache index locks log media media_attic media_meta meta pages tmp`, code, w.Root).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for path, text := range map[string]string{
		"wiki/conf/local.php": `<?php $conf['savedir'] = './data'; $conf['useacl'] = 1; $conf['superuser'] = '@admin';
			$conf['userewrite'] = 1; $conf['updatecheck'] = 0; $conf['dnslookups'] = 0; $conf['breadcrumbs'] = 0;`,
		"wiki/conf/users.auth.php": fmt.Sprintf("editor:%x:Editor:editor@example.com:user\n", md5.Sum([]byte("open sesame"))),
		"wiki/conf/acl.auth.php":   "* @ALL 1\n* @user 8\n",
		"fpm.conf": "[global]\nerror_log = /dev/stderr\n[wiki]\nuser = root\nlisten = " + w.Socket + "\nlisten.mode = 0666\n" +
			"pm = static\npm.max_children = 3\nphp_admin_value[session.save_path] = " + dir + "\n",
	} {
		scenario.Must(t, os.WriteFile(filepath.Join(dir, path), []byte(text), 0o644))
	}
	runAlone(t, w.Socket, dir, scenario.Need(t, "php-fpm*"), "-F", "-R", "-y", dir+"/fpm.conf")
	return w
}

func TestDokuWiki(t *testing.T) {
	begin(t)
	w := installWiki(t)
	both := startPair(t, scenario.Config[wiki]{HTTP: dokuwikiSite, Data: w})
	b, site := browser.Start(t, both.ours.Addr()), "http://"+both.ours.Addr()

	b.Open(site + "/")
	click(b, "#dokuwiki__usertools .login a")
	fill(b, "#dw__login [name=u]", "editor")
	fill(b, "#dw__login [name=p]", "open sesame")
	click(b, "#dw__login [type=submit]")
	shows(b, "#dokuwiki__usertools", "Logged in as")

	click(b, "#dokuwiki__pagetools .create a")
	fill(b, "#wiki__text", "====== Grüße ======\nWritten through the proxy. {{:report.pdf}}")
	click(b, "#edbtn__save")
	shows(b, "#dokuwiki__content h1", "Grüße")

	// Larger than client_body_buffer_size, so that it passes through a file.
	report, path := make([]byte, 1<<20), filepath.Join(scenario.Dir(t), "report.pdf")
	_, _ = rand.NewChaCha8([32]byte{}).Read(report)
	scenario.Must(t, os.WriteFile(path, report, 0o644))
	b.Open(site + "/start?do=media&tab_files=upload")
	b.WaitFor(`document.querySelector(".qq-upload-button input")`)
	input := browser.Call[struct{ Result struct{ ObjectID string } }](b, "Runtime.evaluate",
		`{"expression": "document.querySelector('.qq-upload-button input')"}`).Result.ObjectID
	browser.Call[struct{}](b, "DOM.setFileInputFiles", `{"objectId": `+browser.Quote(input)+`, "files": [`+browser.Quote(path)+`]}`)
	b.WaitFor(`document.querySelector(".qq-upload-list li")`)
	click(b, "#mediamanager__upload_button")
	b.WaitFor(`document.querySelector(".qq-upload-success")`)
	if errors := b.Errors(); len(errors) > 0 {
		t.Errorf("the console shows %q", errors)
	}

	if r := both.get(200, "/_media/report.pdf"); r.Body != string(report) {
		t.Errorf("the upload comes back as %d other bytes", len(r.Body))
	}
	both.get(206, "/_media/report.pdf", "Range: bytes=5-9")
	both.get(404, "/_media/none.png")
	if r := both.get(200, "/_export/raw/start"); !strings.Contains(r.Body, "Written through the proxy.") {
		t.Errorf("the page is %q", r.Body)
	}
	for _, target := range []string{"/", "/start", "/start?do=login", "/lib/exe/css.php?t=dokuwiki"} {
		both.get(200, target, "Accept-Encoding: gzip")
	}
	const logo, form = "/lib/tpl/dokuwiki/images/logo.png", "Content-Type: application/x-www-form-urlencoded"
	both.get(304, logo, "If-None-Match: "+both.get(200, logo).Header.Get("ETag"))
	both.get(301, "/lib")
	both.same(200, "HEAD", "/start", "")
	both.same(302, "POST", "/start", "do=login&u=editor&p=open+sesame", form)
	both.same(403, "POST", "/start", "do=login&u=editor&p=wrong", form)
	for _, target := range []string{"/conf/users.auth.php", "/conf/mime.conf", "/%63onf/acl.auth.php", "/lib/../inc/init.php",
		"/bin/indexer.php", "/vendor/autoload.php", "/install.php"} {
		both.get(403, target)
	}
	both.get(404, "/data/pages/start.txt")
	both.get(404, "//data/media/report.pdf")
}
