package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// roleVariable tells a process that the program started what it is for.
const roleVariable = "WARMLINE_ROLE"

// inheritedFD is where such a process finds its socket or pipe.
const inheritedFD = 3

// IsWorker tells whether this process was started by a supervisor.
func IsWorker() bool { return os.Getenv(roleVariable) == "worker" }

type worker struct {
	rt        *engine.Runtime
	listeners []int
	control   net.Listener
	drained   <-chan struct{}
}

type received struct {
	order *order
	fds   []int
}

// RunWorker follows the supervisor's orders until it is told to stop, or the supervisor is gone.
func RunWorker() int {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGQUIT)
	signal.Ignore(unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGPIPE, unix.SIGXFSZ)
	supervisor, err := openChannel(os.NewFile(inheritedFD, "supervisor"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "a worker is started by the supervisor, not by hand:", err)
		return 2
	}
	orders := make(chan received)
	go func() {
		defer close(orders)
		for o, fds, err := supervisor.take(); err == nil; o, fds, err = supervisor.take() {
			orders <- received{o, fds}
		}
	}()
	w := &worker{}
	defer w.stop()
	for {
		select {
		case next, ok := <-orders:
			if ok {
				supervisor.reply(w.obey(next.order, next.fds))
			} else if orders = nil; !w.drain(0) {
				return 1
			}
		case sig := <-signals:
			if sig != unix.SIGQUIT || !w.drain(0) {
				return 0
			}
		case <-w.drained:
			return 0
		}
	}
}

func (w *worker) serving() bool { return w.rt != nil && w.rt.Config() != nil }

func (w *worker) obey(o *order, fds []int) bool {
	var err error
	switch {
	case len(fds) != len(o.Listeners)+len(o.Logs):
		err = errors.New("no descriptors are left for the listeners and logs; raise worker_rlimit_nofile")
	case o.Kind == orderDrain:
		return w.drain(o.Grace)
	case o.Kind == orderControl:
		w.serveControl(fds[0])
	case o.Kind == orderReopen:
		w.reopen(o.Logs, fds)
	case w.drained != nil:
		err = errors.New("the worker is shutting down")
	default:
		err = w.load(o, fds)
	}
	if err == nil {
		return true
	}
	closeAll(fds)
	if w.serving() {
		w.rt.ErrorLog().Printf(logging.Emerg, "%v", err)
	} else {
		fmt.Fprintf(os.Stderr, "%s: [emerg] %v\n", filepath.Base(os.Args[0]), err)
	}
	return false
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

func (w *worker) start(spec workerSpec) error {
	if err := spec.apply(); err != nil {
		return err
	}
	// A waiting loop keeps its processor, so the collector and offloaded work need their own.
	runtime.GOMAXPROCS(spec.Loops + max(2, spec.Loops/2))
	loops, returnMemory := make([]*loop.Loop, spec.Loops), startReturningMemory()
	for i := range loops {
		var err error
		if loops[i], err = loop.New(i); err != nil {
			return err
		}
		loops[i].OnShrink = returnMemory
		go loops[i].Run()
	}
	w.rt = engine.NewRuntime(loops)
	w.rt.OnRetired = func(generation int) {
		// nginx's wording, which scripts wait for after a reload.
		w.rt.ErrorLog().Printf(logging.Notice, "configuration %d has drained and exited with code 0", generation)
		returnMemory()
	}
	return nil
}

func (w *worker) load(o *order, fds []int) error {
	if w.rt == nil {
		nameProcess(o.Snapshot.Identity.Name)
		if err := w.start(o.Worker); err != nil {
			return err
		}
	}
	l, errs := load(w.rt, o.Snapshot, o.Snapshot)
	if errs != nil {
		return errs
	}
	sockets := listeners{}
	for i, addr := range o.Listeners {
		sockets[addr] = fds[i]
	}
	w.reopen(o.Logs, fds[len(o.Listeners):])
	w.rt.Start(l.Config, sockets, l.limits)
	closeAll(w.listeners)
	w.listeners = fds[:len(o.Listeners)]
	return nil
}

func (w *worker) reopen(paths []string, fds []int) {
	logs := map[string]*logging.File{}
	for _, f := range w.rt.Logs() {
		logs[f.Path] = f
	}
	for i, path := range paths {
		file := os.NewFile(uintptr(fds[i]), path)
		if log := logs[path]; log != nil {
			log.Reopen(file)
		} else {
			_ = file.Close()
		}
	}
}

// drain begins a graceful stop, and tells whether there is anything to wait for.
func (w *worker) drain(grace time.Duration) bool {
	if w.serving() && w.drained == nil {
		w.rt.ErrorLog().Printf(logging.Notice, "gracefully shutting down")
		w.drained = w.rt.Drain(grace)
		w.closeControl()
		closeAll(w.listeners)
	}
	return w.drained != nil
}

func (w *worker) stop() {
	if w.serving() {
		w.rt.ErrorLog().Printf(logging.Notice, "exiting")
		w.rt.Stop()
		logging.Finish()
	}
}
