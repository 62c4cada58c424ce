package filters_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

type config = scenario.Config[string]
