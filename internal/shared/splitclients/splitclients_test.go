package splitclients

import (
	"math"
	"testing"

	"warmline/internal/conf"
)

func TestSharesThatMakeAWholeLeaveNoHashOut(t *testing.T) {
	var lines []*conf.Node
	for _, percent := range []string{"33.33%", "33.33%", "33.34%"} {
		lines = append(lines, &conf.Node{Name: percent, Args: []string{"value"}})
	}
	if shares, err := parseShares(lines); err != nil || shares[2].bound <= math.MaxUint32 {
		t.Errorf("got %v, %v", shares, err)
	}
}
