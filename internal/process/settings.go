package process

import (
	"cmp"
	"math"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"time"

	"go.uber.org/automaxprocs/maxprocs"

	"warmline/internal/conf"
	"warmline/internal/engine"
)

// maxLoops limits worker_processes.
const maxLoops = 1024

// settings are the directives of the main and events contexts.
type settings struct {
	daemon  bool
	pidFile string
	watch   time.Duration
	limits  engine.Limits
	worker  workerSpec
	events  *conf.Scope
}

// A workerSpec is what is fixed for a worker's life: a change starts a new one.
type workerSpec struct {
	Loops int
	// User is the zero account if the worker keeps the supervisor's.
	User                 account
	RawSockets           bool
	MaxFiles, Priority   int
	MaxCore              int64
	LimitsCore           bool
	CPUs, Dir, Variables string
	// EndsWithSupervisor is for a server without a file, which no command could find afterwards.
	EndsWithSupervisor bool
}

type account struct {
	Name     string
	UID, GID int
}

func declareSettings(b *engine.Builder) *conf.Section[settings] {
	type S = settings
	return conf.Declare(b.Schema, "ngx_core_module", []conf.Directive[S]{{
		Name: "daemon", In: conf.Main, Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.daemon }),
		Doc: "Detaches from the terminal.",
	}, {
		Name: "pid", In: conf.Main,
		Set: conf.Value("file", func(s *S) *string { return &s.pidFile },
			func(_ *conf.Call, path string) (string, error) { return b.Path(path), nil }),
		Doc: "File for the supervisor's process ID.",
	}, {
		Name: "warmline_watch", In: conf.Main,
		Set: conf.Duration(func(s *S) *time.Duration { return &s.watch }),
		Doc: "Reads the configuration's files, certificates included, this often, and reloads when one has changed. warmline only.",
	}, {
		Name: "user", In: conf.Main,
		Set: conf.Func("user [group]", 1, 2, func(s *S, c *conf.Call) error { return s.setUser(b, c) }),
		Doc: "The account that the worker runs as under root. The default is `nobody`.",
	}, {
		Name: "worker_processes", In: conf.Main, Default: "1",
		Set: conf.Value("number | auto", func(s *S) *int { return &s.worker.Loops }, parseLoops),
		Doc: "How many event loops the worker runs. `auto` is one for each core that it may use.",
	}, {
		Name: "worker_rlimit_nofile", In: conf.Main,
		Set: conf.Number(func(s *S) *int { return &s.worker.MaxFiles }),
		Doc: "Descriptors allowed for each loop. The default is the hard limit for all together.",
	}, {
		Name: "worker_rlimit_core", In: conf.Main,
		Set: conf.Func("size", 1, 1, func(s *S, c *conf.Call) (err error) {
			s.worker.MaxCore, err = c.Size(c.Args[0])
			s.worker.LimitsCore = true
			return err
		}),
		Doc: "Largest core dump.",
	}, {
		Name: "worker_shutdown_timeout", In: conf.Main,
		Set: conf.Duration(func(s *S) *time.Duration { return &s.limits.ShutdownTimeout }),
		Doc: "Closes what still runs on the old configuration this long after a reload or a graceful stop.",
	}, {
		Name: "worker_priority", In: conf.Main,
		Set: conf.Value("number", func(s *S) *int { return &s.worker.Priority }, func(c *conf.Call, arg string) (int, error) {
			n, err := strconv.Atoi(arg)
			if err != nil {
				return 0, c.Invalid(arg)
			}
			return n, nil
		}),
		Doc: "The worker's niceness.",
	}, {
		Name: "worker_cpu_affinity", In: conf.Main,
		Set: conf.Func("cpumask ... | auto [cpumask]", 1, conf.Many, setAffinity),
		Doc: "Keeps the worker on the cores of all the masks together.",
	}, {
		Name: "working_directory", In: conf.Main,
		Set: conf.String("directory", func(s *S) *string { return &s.worker.Dir }),
		Doc: "The worker's current directory.",
	}, {
		Name: "env", In: conf.Main,
		Set: conf.Each("variable[=value]", 1, 1, func(s *S, c *conf.Call) error {
			if strings.Contains(c.Args[0], "=") {
				s.worker.Variables += c.Args[0] + "\x00"
			}
			return nil
		}),
		Doc: "Sets a variable, such as `TZ`, in the worker's environment. The others are inherited.",
	}, {
		Name: "events", In: conf.Main,
		Set: conf.Func("", 0, 0, func(s *S, c *conf.Call) error {
			s.events = c.Enter(conf.Events)
			return nil
		}).Block(),
		Doc: "Holds `worker_connections`.",
	}, {
		Name: "worker_connections", In: conf.Events, Default: "512",
		Set: conf.Number(func(s *S) *int { return &s.limits.Connections }),
		Doc: "Most sockets for each loop, to clients and backends together. Idle ones give way to new ones.",
	}})
}

// followCPULimit makes "auto" follow a container's limit down to one core, where Go stops at two.
func followCPULimit() {
	_, _ = maxprocs.Set(maxprocs.RoundQuotaFunc(func(cores float64) int { return int(math.Ceil(cores)) })) // Go's own choice stands otherwise
}

func parseLoops(c *conf.Call, arg string) (int, error) {
	if arg == "auto" {
		return min(runtime.NumCPU(), runtime.GOMAXPROCS(0), maxLoops), nil
	}
	if n, ok := conf.ParseNumber(arg); ok && n >= 1 && n <= maxLoops {
		return n, nil
	}
	return 0, c.Invalid(arg).Hint(`write "auto", or a number from 1 to %d`, maxLoops)
}

func setAffinity(s *settings, c *conf.Call) error {
	masks := c.Args
	if masks[0] == "auto" {
		masks = masks[1:]
	}
	for _, mask := range masks {
		if strings.Trim(mask, "01 ") != "" {
			return c.Invalid(mask)
		}
		s.worker.CPUs += strings.ReplaceAll(mask, " ", "") + " "
	}
	return nil
}

func (s *settings) setUser(b *engine.Builder, c *conf.Call) (err error) {
	if !b.Privileged {
		c.Warn(c.Errorf(`the "user" directive makes sense only if the master process runs with super-user privileges, ignored`))
	} else if len(b.Runtime.Shards) == 0 { // the worker already is that user
		s.worker.User, err = findAccount(c.Args[0], strings.Join(c.Args[1:], ""))
	}
	return err
}

func findAccount(name, groupName string) (account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		return account{}, conf.Pos{}.Errorf(`getpwnam("%s") failed`, name).Hint("create the user, or name one that exists")
	}
	gid := u.Gid
	if g, err := user.LookupGroup(cmp.Or(groupName, name)); err == nil {
		gid = g.Gid
	} else if groupName != "" {
		return account{}, conf.Pos{}.Errorf(`getgrnam("%s") failed`, groupName).Hint("create the group, or name one that exists")
	}
	a := account{Name: name}
	a.UID, _ = strconv.Atoi(u.Uid) // numbers on Linux
	a.GID, _ = strconv.Atoi(gid)
	return a, nil
}

// nobody is the worker's account under root where no user is written.
func nobody() account {
	if a, err := findAccount("nobody", ""); err == nil {
		return a
	}
	const overflowID = 65534
	return account{Name: "nobody", UID: overflowID, GID: overflowID}
}
