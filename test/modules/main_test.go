// These scenarios are for modules that distributions build for nginx. They run against an nginx
// only if WARMLINE_TEST_NGINX_MODULES names the folder of its modules, as Debian's /usr/lib/nginx/modules.
package modules_test

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

type config = scenario.Config[string]

// loading returns the load_module lines for modules such as "http_geoip2".
func loading(t *testing.T, modules ...string) (lines string) {
	t.Helper()
	folder := os.Getenv("WARMLINE_TEST_NGINX_MODULES")
	if scenario.Nginx != "" && folder == "" {
		t.Skip("this nginx lacks the module")
	}
	for _, module := range modules {
		lines += fmt.Sprintf("load_module %s/ngx_%s_module.so;\n", cmp.Or(folder, "modules"), module)
	}
	return lines
}

// check runs -t, and returns what it prints.
func check(t *testing.T, c config) (output string, accepted bool) {
	t.Helper()
	out, err := c.Write(t).Command("-t").CombinedOutput()
	return string(out), err == nil
}
