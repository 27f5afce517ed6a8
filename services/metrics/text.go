package metrics

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// textExposition is Prometheus text or OpenMetrics. Both have one sample a line, so
// leaving lines out passes all the rest byte for byte, which expfmt's round trip
// does not.
type textExposition struct {
	body []byte
	runs []run
}

// run is a stretch of lines about one subject.
type run struct {
	start, end int
	about      subject
}

func (e *textExposition) subjects() sets.Set[subject] {
	found := sets.New[subject]()
	for _, r := range e.runs {
		found.Insert(r.about)
	}
	return found
}

func (e *textExposition) write(w io.Writer, without sets.Set[subject]) error {
	from := 0
	for _, r := range e.runs {
		if without.Has(r.about) {
			if _, err := w.Write(e.body[from:r.start]); err != nil {
				return err
			}
			from = r.end
		}
	}
	_, err := w.Write(e.body[from:])
	return err
}

func endsWithEOF(body []byte) bool {
	return bytes.HasSuffix(bytes.TrimSuffix(body, []byte("\n")), []byte("# EOF"))
}

func (s *Spec) parseText(body []byte) (exposition, error) {
	e, types := &textExposition{body: body}, map[string]string{}
	number, end := 0, 0
	for line := range strings.Lines(string(body)) {
		start := end
		number++
		end += len(line)
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		if comment, found := strings.CutPrefix(line, "#"); found {
			if words := strings.Fields(comment); len(words) == 3 && words[0] == "TYPE" {
				types[strings.Trim(words[1], `"`)] = words[2]
			}
			continue
		}
		name, about, ok := s.Labels.scanSample(line)
		if !ok {
			return nil, fmt.Errorf("line %d is not a sample", number)
		}
		described, filtered := s.typesOfSample(name, types)
		if !filtered {
			continue
		}
		about.types = described
		if last := len(e.runs) - 1; last >= 0 && e.runs[last].end == start && e.runs[last].about == about {
			e.runs[last].end = end
		} else {
			e.runs = append(e.runs, run{start, end, about})
		}
	}
	return e, nil
}

// typesOfSample is typesOf for the family that a sample belongs to, given the TYPE
// lines so far. A family "x_count" of its own is no part of the family "x".
func (s *Spec) typesOfSample(sample string, declared map[string]string) (_ typeList, filtered bool) {
	if types, filtered := s.typesOf(sample); filtered {
		return types, true
	}
	cut := strings.LastIndexByte(sample, '_')
	if cut < 0 || declared[sample[:cut]] == "gauge" {
		return "", false
	}
	switch family, suffix := sample[:cut], sample[cut:]; suffix {
	case "_bucket", "_sum", "_count", "_gsum", "_gcount":
		if declared[sample] == "" {
			return s.typesOf(family)
		}
	case "_created":
		if types, filtered := s.typesOf(family); filtered {
			return types, true
		}
		return s.typesOf(family + "_total")
	}
	return "", false
}

// scanSample reads `name{label="value",...} value`, where a name may be quoted and
// the sample's may then stand among the labels. It leaves timestamps and exemplars unread.
func (l Labels) scanSample(line string) (name string, about subject, ok bool) {
	rest := scanner(line)
	name = rest.word()
	if rest.skip('{') {
		for !rest.skip('}') {
			label, ok := rest.quoted()
			if !ok {
				label = rest.word()
			}
			switch {
			case rest.skip('='):
				value, closed := rest.quoted()
				if !closed {
					return "", about, false
				}
				if field := l.field(&about, label); field != nil {
					*field = value
				}
			case ok && name == "":
				name = label
			default:
				return "", about, false
			}
			rest.skip(',')
		}
	}
	if name == "" || rest.skip('{') { // OpenMetrics 2 writes a whole histogram as one value.
		return name, about, name != ""
	}
	_, err := strconv.ParseFloat(rest.word(), 64)
	return name, about, !errors.Is(err, strconv.ErrSyntax)
}

// scanner is what is left of a line. Each of its methods passes over blanks first.
type scanner string

func (s *scanner) skip(char byte) bool {
	s.skipBlanks()
	if *s == "" || (*s)[0] != char {
		return false
	}
	*s = (*s)[1:]
	return true
}

func (s *scanner) skipBlanks() {
	for *s != "" && ((*s)[0] == ' ' || (*s)[0] == '\t') {
		*s = (*s)[1:]
	}
}

func (s *scanner) word() string {
	s.skipBlanks()
	line := string(*s)
	end := strings.IndexAny(line, " \t{}=,\"")
	if end < 0 {
		end = len(line)
	}
	*s = scanner(line[end:])
	return line[:end]
}

var unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")

func (s *scanner) quoted() (value string, ok bool) {
	if !s.skip('"') {
		return "", false
	}
	line, escaped := string(*s), false
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
			escaped = true
		case '"':
			*s = scanner(line[i+1:])
			if escaped {
				return unescape.Replace(line[:i]), true
			}
			return line[:i], true
		}
	}
	*s = ""
	return "", false
}
