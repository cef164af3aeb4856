// Command pictures draws the README's two pictures: a terminal with the demo's output, and a chart of the benchmarks.
package main

import (
	"errors"
	"fmt"
	"html"
	"io"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() error {
	text, err := io.ReadAll(os.Stdin)
	draw := map[string]func(string) (string, error){"demo": terminal, "benchmarks": chart}[os.Args[len(os.Args)-1]]
	if err != nil || draw == nil {
		return errors.Join(
			err, errors.New("say `pictures demo` or `pictures benchmarks`, with the text on standard input"),
		)
	}
	picture, err := draw(string(text))
	fmt.Print(picture)
	return err
}

func svg(width, height int, style, background, body string) string {
	return fmt.Sprintf(
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" %s>`+"\n"+
			`<rect width="100%%" height="100%%" rx="8" fill="%s"/>`+"\n%s</svg>\n",
		width,
		height,
		style,
		background,
		body,
	)
}

// overlong matches a line that would widen the picture until it is too small to read in the README.
var overlong = regexp.MustCompile(`^(.{110}).+`)

func terminal(output string) (string, error) {
	scenes := regexp.MustCompile(`(?s)\n(Leader election.*?)\nEvacuation.*\n(Fencing.*?)\n\n\S+ gets its power back`).
		FindStringSubmatch(output)
	if scenes == nil {
		return "", errors.New("this is not the output of `make demo`")
	}
	var body strings.Builder
	lines, columns := strings.Split("$ make demo\n\n"+scenes[1]+"\n[…]\n\n"+scenes[2], "\n"), 0
	for i, line := range lines {
		line = overlong.ReplaceAllString(line, "$1…")
		colour := "#d0d7de"
		if strings.Contains(line, "TWO LEADERS") {
			colour = "#ff7b72"
		} else if strings.HasPrefix(line, "  Tenure") || i == 0 {
			colour = "#7ee787"
		}
		fmt.Fprintf(
			&body, `<text x="16" y="%d" fill="%s" xml:space="preserve">%s</text>`+"\n", 26+16*i, colour,
			html.EscapeString(line),
		)
		columns = max(columns, utf8.RuneCountInString(line))
	}
	return svg(
		32+columns*73/10, 28+16*len(lines), `font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="12"`,
		"#161b22", body.String(),
	), nil
}

// charted lists the rows of the benchmarks' page to draw, by their first cell.
var charted = []struct{ row, title, rival string }{
	{"SIGTERM to the successor's first work, library", "A leader is stopped", "client-go"},
	{"SIGKILL to the successor's first work, on one host", "A leader crashes on one host", "client-go"},
	{"SIGKILL to the successor's first work, with no proof", "A leader's node dies", "client-go"},
	{"`tenure evacuate` to the successor's first work, Tenure", "A zone is evacuated", "client-go"},
	{"A node loses power, with a verified outlet", "A node loses power", "a taint once it is NotReady"},
	{"A node hangs, with a witness and Redfish", "A node hangs", "a taint once it is NotReady"},
}

func chart(page string) (string, error) {
	const left, longest, rowHeight = 190, 360, 60
	var body strings.Builder
	body.WriteString(
		`<text x="16" y="26" font-weight="bold">Median time until the work has moved. Each pair has its own scale.</text>` + "\n",
	)
	for i, c := range charted {
		cells := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(c.row) + ` \| ([\d.]+ m?s) [^|]*\| ([\d.]+ m?s) `).
			FindStringSubmatch(page)
		if cells == nil {
			return "", fmt.Errorf("the page has no row %q with two times", c.row)
		}
		var times [2]time.Duration
		for j := range times {
			times[j], _ = time.ParseDuration(strings.ReplaceAll(cells[j+1], " ", "")) // The pattern has checked it.
		}
		y := 46 + rowHeight*i
		fmt.Fprintf(&body, `<text x="16" y="%d">%s</text>`+"\n", y+26, c.title)
		for j, bar := range []struct{ name, colour string }{{"Tenure", "#1a7f37"}, {c.rival, "#8c959f"}} {
			length := max(2, int(longest*times[j]/max(times[0], times[1])))
			fmt.Fprintf(
				&body, `<rect x="%d" y="%d" width="%d" height="18" fill="%s"/><text x="%d" y="%d">%s, %s</text>`+"\n",
				left, y+22*j, length, bar.colour, left+length+8, y+22*j+14, cells[j+1], bar.name,
			)
		}
	}
	return svg(
		830, 44+rowHeight*len(charted), `font-family="Helvetica, Arial, sans-serif" font-size="14" fill="#1f2328"`,
		"#f6f8fa", body.String(),
	), nil
}
