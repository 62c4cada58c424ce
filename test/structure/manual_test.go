package structure_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"warmline/internal/tools/check"
)

const root = "../../"

var (
	fenced        = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	inlineCode    = regexp.MustCompile("`[^`\n]*`")
	link          = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	mainBlock     = regexp.MustCompile(`(?m)^(http|stream|events) \{`)
	eventsBlock   = regexp.MustCompile(`(?m)^events \{`)
	locationBlock = regexp.MustCompile(`(?m)^location `)
)

// readPages returns the text of each page, by its path from the root.
func readPages(t *testing.T) map[string]string {
	top, _ := filepath.Glob(root + "*.md")
	manual, _ := filepath.Glob(root + "docs/*.md")
	if len(top) == 0 || len(manual) == 0 {
		t.Fatal("found no pages")
	}
	pages := map[string]string{}
	for _, path := range append(top, manual...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[strings.TrimPrefix(path, root)] = string(text)
	}
	return pages
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	for _, m := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		name := notInAnchor.ReplaceAllString(strings.ToLower(m[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readPages(t)
	for name, text := range pages {
		prose := inlineCode.ReplaceAllString(fenced.ReplaceAllString(text, ""), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(m[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(m[1], "#")
			target := name
			if file != "" {
				target = filepath.Join(filepath.Dir(name), file)
			}
			if _, err := os.Stat(root + target); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, m[1])
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s links to %s, which is no heading", name, m[1])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := readPages(t)
	_, table, _ := strings.Cut(pages["README.md"], "\n## Manual\n")
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !strings.Contains(table, "("+name+")") {
			t.Errorf("the README's table lacks %s", name)
		}
	}
}

// The configurations name hosts and files that do not exist, so they are loaded as "warmline check" does it.
// A whole one must load. A part must have no unknown directive or invalid parameter.
func TestConfigurationsLoad(t *testing.T) {
	for name, text := range readPages(t) {
		for _, m := range fenced.FindAllStringSubmatch(text, -1) {
			if m[1] != "nginx" {
				continue
			}
			source, path := check.FromInput([]byte(withContext(m[2])), noFiles{})
			report, errs := check.Run(source, path, check.Warmline)
			if len(errs) > 0 {
				t.Errorf("%s: %v, in:\n%s", name, errs, m[2])
				continue
			}
			for _, obstacle := range report.Obstacles {
				t.Errorf("%s: %s, in:\n%s", name, obstacle.Summary, m[2])
			}
		}
	}
}

// withContext adds the empty block that shows at which level a part of a configuration stands.
func withContext(text string) string {
	switch {
	case eventsBlock.MatchString(text), locationBlock.MatchString(text):
		return text
	case mainBlock.MatchString(text):
		return text + "events {}\n"
	}
	return text + "server {}\n"
}

// noFiles is a machine on which no included file exists.
type noFiles struct{}

func (noFiles) ReadFile(string) ([]byte, error) { return nil, os.ErrNotExist }
func (noFiles) Glob(string) ([]string, error)   { return nil, nil }
