package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/carry"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/status/monitor"
)

type worker struct {
	spec workerSpec
	// startFailure is why the process could not be set up. It is the reply to the first order.
	startFailure error
	rt           *engine.Runtime
	carriedFile  *os.File
	carried      *carry.Store
	control      *controlListener
	// stops brings requests to stop that are not signals.
	stops   chan stopRequest
	drained <-chan struct{}

	// listenersMu lets the control socket's goroutines read listeners.
	listenersMu sync.Mutex
	listeners   []int
}

// A stopRequest ends the worker at once, or with graceful set lets its requests finish.
type stopRequest struct {
	graceful bool
	grace    time.Duration
}

type received struct {
	order *order
	fds   []int
}

// RunWorker follows the supervisor's orders until it is told to stop. It returns the exit status.
func RunWorker() int {
	w := &worker{stops: make(chan stopRequest, 1)}
	w.spec, w.startFailure = confine()
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGQUIT)
	signal.Ignore(unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGPIPE, unix.SIGXFSZ)
	supervisor, err := openChannel(parentFD)
	if err != nil {
		fmt.Fprintln(os.Stderr, "a worker is started by the supervisor, not by hand:", err)
		return 2
	}
	w.carriedFile = os.NewFile(carriedFD, "carried")
	w.carried = carry.Open(w.carriedFile)
	defer w.exit()
	w.follow(supervisor, signals)
	return 0
}

func (w *worker) follow(supervisor channel, signals <-chan os.Signal) {
	orders := receiveOrders(supervisor)
	for {
		var stop stopRequest
		select {
		case next, ok := <-orders:
			if ok {
				supervisor.reply(w.carryOut(next.order, next.fds))
				continue
			}
			orders = nil
			if w.serveAlone() {
				continue
			}
			stop.graceful = true
		case sig := <-signals:
			stop.graceful = sig == unix.SIGQUIT
		case stop = <-w.stops:
		case <-w.drained:
		}
		if !stop.graceful || !w.serving() {
			return
		}
		w.drain(stop.grace)
	}
}

// receiveOrders returns a channel that is closed when the supervisor is gone.
func receiveOrders(supervisor channel) <-chan received {
	orders := make(chan received)
	go func() {
		defer close(orders)
		for {
			o, fds, err := supervisor.receive()
			if err != nil {
				return
			}
			orders <- received{o, fds}
		}
	}()
	return orders
}

func (w *worker) serving() bool { return w.rt != nil && w.rt.Config() != nil }

func (w *worker) carryOut(o *order, fds []int) (err error) {
	switch {
	case len(fds) != len(o.Listeners)+len(o.Logs):
		err = errors.New("no descriptors are left for the listeners and logs; raise worker_rlimit_nofile")
	case o.Kind == orderLoad:
		err = w.load(o, fds)
	case o.Kind == orderControl:
		w.takeControl(o.Listeners[0].Addr.Path, fds[0])
	case !w.serving():
		err = errors.New("the worker has no configuration")
	case o.Kind == orderDrain:
		w.drain(o.Grace)
	case o.Kind == orderReopen:
		w.reopen(o.Logs, fds)
	case o.Kind == orderSupervision:
		monitor.Of(w.rt).SetSupervision(o.Supervision)
	}
	if err != nil {
		closeAll(fds)
	}
	return err
}

func (w *worker) startLoops() error {
	followMemoryLimit()
	go growDescriptorTable()
	// A waiting loop keeps its processor, so the collector and offloaded work need their own.
	runtime.GOMAXPROCS(w.spec.Loops + max(2, w.spec.Loops/2))
	loops := make([]*loop.Loop, w.spec.Loops)
	returnMemory := startReturningMemory()
	for i := range loops {
		var err error
		loops[i], err = loop.New(i)
		if err != nil {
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
	switch {
	case w.startFailure != nil:
		return w.startFailure
	case w.drained != nil:
		return errors.New("the worker is shutting down")
	case w.rt == nil:
		nameProcess(o.Snapshot.Identity.Name)
		if err := w.startLoops(); err != nil {
			return err
		}
	}
	l, errs := load(w.rt, o.Snapshot, o.Snapshot, w.carried)
	if errs != nil {
		return errs
	}
	sockets := listeners{}
	for i, addr := range o.Listeners {
		sockets[addr] = fds[i]
	}
	w.reopen(o.Logs, fds[len(o.Listeners):])
	l.limits.Descriptors = descriptorLimit()
	w.rt.Start(l.Config, sockets, l.limits)
	w.replaceListeners(fds[:len(o.Listeners)])
	monitor.Of(w.rt).SetSupervision(o.Supervision)
	w.serveControl()
	return nil
}

func (w *worker) replaceListeners(fds []int) {
	w.listenersMu.Lock()
	defer w.listenersMu.Unlock()
	closeAll(w.listeners)
	w.listeners = fds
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

// drain begins a graceful stop.
func (w *worker) drain(grace time.Duration) {
	if w.drained != nil {
		return
	}
	w.rt.ErrorLog().Printf(logging.Notice, "gracefully shutting down")
	w.carried.Freeze()
	w.drained = w.rt.Drain(grace)
	w.replaceListeners(nil)
	// Without a supervisor, only the control socket can turn this into a fast stop.
	if !w.alone() {
		w.closeControl()
	}
}

func (w *worker) exit() {
	w.carried.Freeze()
	if w.serving() {
		w.rt.ErrorLog().Printf(logging.Notice, "exiting")
		w.rt.Stop()
		logging.Finish()
	}
}
