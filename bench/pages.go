package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
)

const (
	articlePath = "/article.html"
	articleSize = 30_000
	// The article links to oldSite, which a workload rewrites.
	oldSite, newSite = "http://old.", "https://new."
)

// pages are the sizes of the bodies that backends serve, by path.
var pages = map[string]int{"/16": 16, "/2k": 2048, "/7k": 7834, "/50k": 50 << 10, "/1m": 1 << 20, articlePath: articleSize}

func page(size int) []byte {
	if size == articleSize {
		return article()
	}
	return bytes.Repeat([]byte("x"), size)
}

// article returns HTML that compresses about as well as a real page, to a third.
func article() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	const letters = "eeeaaiioouttnnssrrhldcmfpgwybvk"
	words := make([][]byte, 400)
	for i := range words {
		for range 4 + random.IntN(7) {
			words[i] = append(words[i], letters[random.IntN(len(letters))])
		}
	}
	var text []byte
	for len(text) < articleSize {
		text = fmt.Appendf(text, `<p><a href="%sexample.com/%d">`, oldSite, random.IntN(10_000))
		for range 9 {
			text = fmt.Appendf(text, "%s ", words[random.IntN(len(words))])
		}
		text = append(text, "</a></p>\n"...)
	}
	return text[:articleSize]
}

func writePages(dir string) error {
	errs := []error{os.Mkdir(dir, 0o755), os.WriteFile(dir+"/2k.php", []byte("<?php echo str_repeat('x', 2048);"), 0o644)}
	for path, size := range pages {
		errs = append(errs, os.WriteFile(dir+path, page(size), 0o644))
	}
	return errors.Join(errs...)
}
