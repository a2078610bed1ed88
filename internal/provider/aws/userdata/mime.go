package userdata

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
)

const (
	shellType       = `text/x-shellscript; charset="us-ascii"`
	cloudConfigType = "text/cloud-config"
	nodeConfigType  = "application/node.eks.aws"
)

// errHeader stands for the parsers' own errors, which quote a line of the text, and so perhaps a secret.
var errHeader = errors.New("a line among the headers is not \"Name: value\"; an empty line must come between headers and a body")

type part struct {
	header textproto.MIMEHeader
	body   string
}

func newPart(contentType, body string) part {
	return part{textproto.MIMEHeader{"Content-Type": {contentType}}, body}
}

// ownParts returns the parts of the user's text. Text that is not MIME becomes one part of bareType.
func ownParts(own, bareType string) ([]part, error) {
	var parts []part
	text := strings.TrimLeft(own, " \t\n")
	switch {
	case text == "":
	case hasPrefixFold(text, "MIME-Version:"), hasPrefixFold(text, "Content-Type:"):
		var err error
		if parts, err = readMIME(text); err != nil {
			return nil, fmt.Errorf("spec.userData is not valid MIME: %w", err)
		}
	case strings.HasPrefix(text, "#cloud-config"):
		parts = []part{newPart(cloudConfigType, text)}
	case strings.HasPrefix(text, "#!"):
		parts = []part{newPart(shellType, text)}
	default:
		parts = []part{newPart(bareType, own)}
	}
	return parts, nil
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func readMIME(text string) ([]part, error) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return nil, errHeader
	}
	mediaType, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return nil, fmt.Errorf("its Content-Type: %w", err)
	}
	if !strings.HasPrefix(mediaType, "multipart/") {
		// A part's headers are held to stricter rules than a message's.
		if _, err := textproto.NewReader(bufio.NewReader(strings.NewReader(text + "\n\n"))).ReadMIMEHeader(); err != nil {
			return nil, errHeader
		}
		body, err := io.ReadAll(message.Body)
		return []part{{textproto.MIMEHeader(message.Header), string(body)}}, err
	}
	// Documents often lack their closing line. After a real one, ours is ignored.
	boundary := params["boundary"]
	reader := multipart.NewReader(io.MultiReader(message.Body, strings.NewReader("\n\n--"+boundary+"--\n")), boundary)
	var parts []part
	for number := 1; ; number++ {
		next, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("part %d: %w", number, errHeader)
		}
		body, err := io.ReadAll(next)
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(string(body)) != "" {
			parts = append(parts, part{next.Header, string(body)})
		}
	}
	if !strings.Contains(text, "\n--"+boundary) {
		return nil, fmt.Errorf("no line starts a part with its boundary, --%s", boundary)
	}
	return parts, nil
}

// writeMIME ends lines with LF, where package multipart would put a CR into the last line of each script.
func writeMIME(parts []part) string {
	boundary := "//"
	for n := 1; slices.ContainsFunc(parts, func(p part) bool { return strings.Contains(p.body, "--"+boundary) }); n++ {
		boundary = fmt.Sprintf("part-%d-boundary", n)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n\n", boundary)
	for _, p := range parts {
		fmt.Fprintf(&out, "--%s\n", boundary)
		for _, name := range slices.Sorted(maps.Keys(p.header)) {
			fmt.Fprintf(&out, "%s: %s\n", name, p.header.Get(name))
		}
		fmt.Fprintf(&out, "\n%s\n", p.body)
	}
	fmt.Fprintf(&out, "--%s--\n", boundary)
	return out.String()
}
