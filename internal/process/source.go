package process

import "warmline/internal/conf"

// Disk returns a source that reads files and matches masks as the server does.
func Disk() conf.Source { return recorder{newSnapshot(&Options{})} }
