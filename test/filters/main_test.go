// Filters of text, listings, logs and copies of a request.
package filters_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

type config = scenario.Config[string]
