package overload_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// Growing the table makes a process with threads wait, so that must not be left to a loop.
func TestDescriptorTableIsReadyBeforeClientsCome(t *testing.T) {
	scenario.Differs(t, "nginx's workers have no threads")
	t.Parallel()
	p := config{Main: "worker_rlimit_nofile 1000;", HTTP: "server { listen {{listen}}; }"}.Start(t)
	scenario.Eventually(t, "room for 1,000 descriptors", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Worker()))
		return strings.Contains(string(status), "FDSize:\t1024\n")
	})
}
