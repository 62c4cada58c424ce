module warmline

go 1.26.0

require (
	github.com/dlclark/regexp2/v2 v2.13.3
	github.com/klauspost/compress v1.20.5
	golang.org/x/sys v0.50.0
)

require (
	github.com/ncruces/go-strftime v1.2.2 // indirect
	golang.org/x/net v0.64.0 // indirect
	golang.org/x/term v0.48.0 // indirect
	pgregory.net/rapid v1.3.0 // indirect
)
