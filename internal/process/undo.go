package process

import "slices"

// An undoList takes back the steps towards a configuration that is then refused.
type undoList []func()

func (u *undoList) add(step func()) { *u = append(*u, step) }

func (u *undoList) run() {
	for _, step := range slices.Backward(*u) {
		step()
	}
}
