//go:build system

package status

import (
	"testing"
	"time"
)

func TestIncidentsAreNamedWithinTenSeconds(t *testing.T) {
	begin(t)
	stageIncidents(t, 4*45, 10*time.Second) // a full window of healthy traffic must not hide them
}

func TestHealthyTrafficIsWellForFiveMinutes(t *testing.T) {
	begin(t)
	startEstate(t).wantWell(4 * 300)
}
