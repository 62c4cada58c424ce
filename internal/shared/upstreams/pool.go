package upstreams

import "warmline/internal/upstream/pool"

// NewPool returns a pool for connections that are no block's, such as those of health checks.
func (s *Set) NewPool(name string) *pool.Pool { return s.pools.NewPool(name) }
