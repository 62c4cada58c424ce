//go:build race

package loop

// releasedByte fills memory that has been given back. It is printable, so that it shows in a failing test's output.
const releasedByte = '~'

// overwriteReleased makes a string or slice that outlives its arena or buffer wrong at once.
// Without this it would stay right until another request used the memory, which tests seldom arrange.
func overwriteReleased(p []byte) {
	p[0] = releasedByte
	for filled := 1; filled < len(p); filled *= 2 {
		copy(p[filled:], p[:filled])
	}
}
