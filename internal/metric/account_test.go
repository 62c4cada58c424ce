package metric

import (
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestPercentilesAreWithinATenth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var spread Spread
		least := 100e3 * math.Pow(10, 5*random.Float64())
		decades := float64(random.IntN(3)) // 0 is a backend that always takes the same time
		times := make([]time.Duration, 1+random.IntN(300))
		for i := range times {
			times[i] = time.Duration(least * math.Pow(10, decades*random.Float64()))
			spread.Observe(times[i])
		}
		slices.Sort(times)
		for _, q := range []float64{0.5, 0.9, 0.99} {
			want := times[int(math.Ceil(q*float64(len(times))))-1]
			if got := spread.Quantile(q); (got - want).Abs() > want/16 {
				t.Fatalf("the quantile %v is %v, want %v", q, got, want)
			}
		}
	}
}

func TestCodesAreBoundedAndLoseNothing(t *testing.T) {
	var codes, decoded Codes
	for status := range 1200 {
		codes.Count(status, 2)
	}
	text, _ := json.Marshal(codes)
	if err := json.Unmarshal(text, &decoded); err != nil {
		t.Fatal(err)
	}
	got := maps.Collect(decoded.All)
	if len(got) != len(codes) || got[0] != 2 || got[OtherCodes] != 2*(1200-31) {
		t.Errorf("got %v from %s", got, text)
	}
}

func TestALedgerHandsEachCountOverOnceAndForgetsTheIdle(t *testing.T) {
	ledger := make(Ledger, 1)
	accounts := make([]*Account, 100)
	for i := range accounts {
		accounts[i] = ledger.NewAccount()
		accounts[i].On(0, time.Duration(i)*time.Second).Sent++
	}
	collect := func(now time.Duration) (sent int64) {
		batch := make([]Sheet, 7)
		for filled, next := batch, 0; len(filled) == len(batch); {
			filled, next = ledger.Collect(0, next, batch, now)
			for i := range filled {
				sent += filled[i].Sent
			}
		}
		return sent
	}
	now := sheetLife + 40*time.Second
	if first, second := collect(now), collect(now); first != 100 || second != 0 || len(ledger[0]) != 60 {
		t.Errorf("collected %d and then %d, and %d sheets are left", first, second, len(ledger[0]))
	}
	accounts[0].On(0, now).Sent++
	if sent := collect(now); sent != 1 {
		t.Errorf("collected %d from an account that was used again", sent)
	}
}
