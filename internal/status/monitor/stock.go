package monitor

// A stock hands out zeroed values, and the same ones again after it is emptied.
type stock[T any] struct {
	items []*T
	used  int
}

func (s *stock[T]) take() *T {
	if s.used == len(s.items) {
		s.items = append(s.items, new(T))
	}
	item := s.items[s.used]
	s.used++
	var zero T
	*item = zero
	return item
}

// taken returns the values that are in use.
func (s *stock[T]) taken() []*T { return s.items[:s.used] }

// empty lets go of the values that were not needed last time.
func (s *stock[T]) empty() {
	clear(s.items[s.used:])
	s.items = s.items[:s.used]
	s.used = 0
}

// shortfall returns the bytes that taking n values would allocate.
func (s *stock[T]) shortfall(n int) int { return max(n-len(s.items), 0) * sizeOf[T]() }
