// Who gets in: passwords, limits, and the variables that decide.
package guards_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

type config = scenario.Config[string]
