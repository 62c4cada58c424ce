package apps_test

import (
	"net/http"
	"os"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

const jupyterSite = `
	map $http_upgrade $connection_upgrade { default upgrade; '' close; }
	server {
		listen {{listen}};
		add_header Strict-Transport-Security max-age=15768000;
		location / {
			proxy_pass http://unix:{{.}};
			proxy_set_header X-Real-IP $remote_addr;
			proxy_set_header Host $http_host;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			proxy_http_version 1.1;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection $connection_upgrade;
			proxy_set_header X-Scheme $scheme;
			proxy_buffering off;
		}
		location ~ /.well-known { allow all; }
	}`

const emptyNotebook = `{"nbformat": 4, "nbformat_minor": 4,
	"metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
	"cells": [{"cell_type": "code", "metadata": {}, "source": "", "outputs": [], "execution_count": null}]}`

func TestJupyter(t *testing.T) {
	begin(t)
	home := scenario.Dir(t)
	socket := home + "/jupyter.sock"
	scenario.Must(t, os.WriteFile(home+"/sums.ipynb", []byte(emptyNotebook), 0o644))
	runAlone(t, socket, home, scenario.Need(t, "/usr/bin/jupyter-notebook"), "--allow-root", "--no-browser",
		"--sock="+socket, "--sock-mode=0666", "--NotebookApp.token=sesame")
	both := startPair(t, scenario.Config[string]{HTTP: jupyterSite, Data: socket})
	b := browser.Start(t, both.ours.Addr())

	b.Open("http://" + both.ours.Addr() + "/notebooks/sums.ipynb")
	fill(b, "#password_input", "sesame")
	click(b, "#login_submit")
	b.WaitFor(`Jupyter.notebook.kernel.is_connected() && Jupyter.notebook.kernel.info_reply.status`)
	// The code goes to the kernel, and its output comes back, over the WebSocket.
	browser.Eval[bool](b, `Jupyter.notebook.get_cell(0).set_text('print("x" * 300000, 6 * 7)'), true`)
	click(b, `[data-jupyter-action="jupyter-notebook:run-cell-and-select-next"]`)
	shows(b, ".output_stdout", "xxx 42")
	kernel := browser.Eval[string](b, `Jupyter.notebook.save_notebook().then(() => Jupyter.notebook.kernel.id)`)
	if saved, _ := os.Stat(home + "/sums.ipynb"); saved.Size() < 300_000 {
		t.Errorf("the saved notebook has %d bytes", saved.Size())
	}

	const token, script = "Authorization: token sesame", "/static/base/js/namespace.js"
	both.get(302, "/")
	both.get(302, "/tree")
	both.get(200, "/login")
	both.get(403, "/api/contents")
	both.get(200, "/api/contents/sums.ipynb", token)
	both.get(200, "/api/kernelspecs", token)
	both.get(404, "/api/contents/none", token)
	both.get(404, "/.well-known/none")
	both.get(304, script, "If-Modified-Since: "+both.get(200, script).Header.Get("Last-Modified"))
	both.get(206, script, "Range: bytes=5-9")
	both.same(200, http.MethodHead, script, "")
	both.get(101, "/api/kernels/"+kernel+"/channels", token, "Upgrade: websocket", "Connection: Upgrade",
		"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")
}
