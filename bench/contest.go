package main

import (
	"fmt"
	"slices"
)

// A contender is a proxy under a load, and what was measured of it.
type contender struct {
	program string
	setup   setup
	load    load
	// around, if set, wraps each measurement.
	around func(measure func() error) error

	server  *server
	results []result
}

// contest measures the contenders in turns, so that the machine's moods reach all alike.
func (l *lab) contest(contenders ...*contender) (err error) {
	for _, c := range contenders {
		c.server, err = l.startProxy(c.program, c.setup)
		if err != nil {
			return err
		}
		defer c.server.stop()
		warming := c.load
		warming.seconds = 1
		if c.load.connections > 1000 {
			warming.seconds = 2
		}
		_, err = warming.warm(c.server.addr)
		if err != nil {
			return fmt.Errorf("%s: %w", c.program, err)
		}
	}
	for range *rounds {
		for _, c := range contenders {
			if c.around == nil {
				err = c.measure()
			} else {
				err = c.around(c.measure)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", c.program, err)
			}
		}
	}
	return nil
}

func (c *contender) measure() error {
	r, err := c.load.measure(c.server)
	c.results = append(c.results, r)
	return err
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A figure picks one number from a result.
type figure func(result) float64

func cpu(r result) float64  { return r.cpu }
func rate(r result) float64 { return r.rate }
func p50(r result) float64  { return r.p50 }
func p99(r result) float64  { return r.p99 }
func p999(r result) float64 { return r.p999 }

func (c *contender) median(of figure) float64 {
	var values []float64
	for _, r := range c.results {
		values = append(values, of(r))
	}
	return median(values)
}

// ratio returns the median, over the rounds, of c's figure divided by the other's.
func (c *contender) ratio(of figure, other *contender) float64 {
	var values []float64
	for i, r := range c.results {
		values = append(values, of(r)/of(other.results[i]))
	}
	return median(values)
}

func (c *contender) failed() (n float64) {
	for _, r := range c.results {
		n += r.failed
	}
	return n
}
