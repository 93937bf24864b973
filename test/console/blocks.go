package console

import (
	"regexp"
	"strings"
)

// Blocks returns the code blocks of one language between a page's heading and the next one.
func Blocks(page, heading, language string) (blocks []string) {
	_, section, _ := strings.Cut(page, "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}
