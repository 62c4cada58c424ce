// Command bench measures warmline beside nginx and HAProxy: see docs/performance.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
	"time"
)

var (
	nginx    = flag.String("nginx", "nginx", "the nginx `binary`, 1.30 or later")
	warmline = flag.String("warmline", "", "the warmline `binary` (default: build this checkout)")
	only     = flag.String("only", "", "run the parts that match this `pattern`, such as cpu/tiny, http3, keepalive/E3, latency, scale or overload")
	rounds   = flag.Int("rounds", 7, "how often each contender is measured; the median counts")
	length   = flag.Duration("length", time.Second, "how long one measurement takes, in whole seconds")
	out      = flag.String("out", "bench-results", "the `folder` for results.md and the charts")
)

const isolated = "WARMLINE_BENCH_ISOLATED"

func main() {
	flag.Parse()
	run := measure
	if os.Getenv(isolated) == "" {
		run = isolate
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// isolate runs the program again, off the proxy's core, in namespaces that end
// with it: no traffic leaves them, and no server outlives them.
func isolate() error {
	if os.Geteuid() != 0 || runtime.NumCPU() < 2 {
		return errors.New("it needs root, for its network namespaces, and two cores")
	}
	dir, err := os.MkdirTemp("", "warmline-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if *warmline == "" {
		progress("building warmline")
		*warmline = dir + "/warmline"
		err = command("go", "build", "-o", *warmline, "warmline/cmd/warmline")
		if err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command("unshare", append([]string{"--net", "--pid", "--kill-child", "--mount-proc",
		"taskset", "-c", fmt.Sprintf("1-%d", runtime.NumCPU()-1), self, "-warmline", *warmline}, os.Args[1:]...)...)
	cmd.Env = append(os.Environ(), isolated+"="+dir)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the child ends, and the folder is then removed
	return cmd.Run()
}

func measure() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	l, err := newLab(os.Getenv(isolated), wanted)
	if err != nil {
		return err
	}
	var failures []error
	for _, part := range []func() error{l.compareCPU, l.compareHTTP3, l.keepaliveExperiments, l.tailLatency, l.scale, l.overload, l.slowCrowd} {
		failures = append(failures, part())
	}
	if len(l.report.tables) == 0 && errors.Join(failures...) == nil {
		return fmt.Errorf("no part matches %q", *only)
	}
	return errors.Join(append(failures, l.report.write(*out))...)
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}

func command(name string, args ...string) error {
	_, err := output(exec.Command(name, args...))
	return err
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", cmd.Args, err, text)
	}
	return string(text), err
}
