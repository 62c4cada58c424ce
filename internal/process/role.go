package process

import "os"

// A role tells a process that the program started what it is for.
type role string

const (
	roleDaemon role = "daemon"
	roleWorker role = "worker"
	// roleConfinedWorker has given up root already: see [account.becomeKeepingRawSockets].
	roleConfinedWorker role = "confined-worker"
)

// The environment of such a process.
const (
	roleVariable = "WARMLINE_ROLE"
	// specVariable holds a worker's [workerSpec], as JSON.
	specVariable = "WARMLINE_WORKER"
)

// The descriptors of such a process.
const (
	// parentFD is the worker's socket, or the daemon's pipe.
	parentFD = 3
	// carriedFD is the file of the worker's carry.Store.
	carriedFD = 4
)

func ownRole() role { return role(os.Getenv(roleVariable)) }

// IsWorker tells whether this process was started by a supervisor.
func IsWorker() bool { return ownRole() == roleWorker || ownRole() == roleConfinedWorker }
