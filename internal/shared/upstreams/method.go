package upstreams

// MethodName returns the directive that chose the balancing method, or "" for round robin.
func (b *Block) MethodName() string { return b.methodName }
