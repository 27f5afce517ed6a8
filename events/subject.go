package events

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
)

// Stream is the name of the JetStream stream that holds the log.
const Stream = "SEXTON_LOG"

// SubjectPrefix starts every subject of the log. The whole is
//
//	sexton.log.HUB.TOPIC.TYPE.RESOURCE.NAMESPACE.NAME
//
// with each capital part encoded by EncodeToken.
const SubjectPrefix = "sexton.log"

// Topic groups event types, so that one subject filter selects a group.
type Topic string

// The topics.
const (
	TopicOwner    Topic = "owner"
	TopicTask     Topic = "task"
	TopicOperator Topic = "operator"
)

// Topic returns the group that the type belongs to.
func (t Type) Topic() Topic {
	noun, _, _ := strings.Cut(t.Short(), ".")
	if noun == "object" || noun == "maintenance" {
		return TopicOwner
	}
	return Topic(noun)
}

// Subject returns the subject that the event is stored under. If that would be too long for NATS,
// which happens only with a name of thousands of bytes, Sexton passes the name to ShortenToken.
func (e Event) Subject() string {
	var object Ref
	if e.Data.Object != nil {
		object = e.Data.Object.Ref
	}
	return SubjectPrefix + "." + JoinTokens(e.Data.Hub, string(e.Type.Topic()), e.Type.Short(),
		object.Resource, object.Namespace) + "." + subjectToken(object.Name)
}

// maxToken is a length that fits no subject: NATS allows 4,096 bytes for a message's whole first line.
const maxToken = 4000

func subjectToken(text string) string {
	token := EncodeToken(text)
	if len(token) > maxToken {
		return ShortenToken(token)
	}
	return token
}

// ShortenToken returns the first 128 bytes of a token, then "==" and its SHA-256 in hex.
// EncodeToken yields no such token, and DecodeToken refuses it.
func ShortenToken(token string) string {
	return fmt.Sprintf("%.128s==%x", token, sha256.Sum256([]byte(token)))
}

// Filter selects events by subject. An empty field matches everything.
type Filter struct {
	Hub       string
	Topic     Topic
	Type      Type
	Resource  string
	Namespace string
	Name      string
}

// Subject returns the filter as a subject with wildcards.
func (f Filter) Subject() string {
	subject := SubjectPrefix
	for _, part := range []string{f.Hub, string(f.Topic), f.Type.Short(), f.Resource, f.Namespace, f.Name} {
		if part == "" {
			subject += ".*"
		} else {
			subject += "." + subjectToken(part)
		}
	}
	return subject
}

// JoinTokens encodes each part and joins them with dots.
func JoinTokens(parts ...string) string {
	tokens := make([]string, len(parts))
	for i, part := range parts {
		tokens[i] = EncodeToken(part)
	}
	return strings.Join(tokens, ".")
}

// EncodeToken turns any text into one token that is valid in a subject, a KV
// key and a consumer name. Letters, digits and "-" stand for themselves, "."
// becomes "_", any other byte becomes "=" and two hex digits, and the empty
// string becomes "=".
func EncodeToken(text string) string {
	if text == "" {
		return "="
	}
	token := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-':
			token = append(token, c)
		case c == '.':
			token = append(token, '_')
		default:
			token = fmt.Appendf(token, "=%02X", c)
		}
	}
	return string(token)
}

// DecodeToken reverses EncodeToken.
func DecodeToken(token string) (string, error) {
	if token == "=" {
		return "", nil
	}
	text := make([]byte, 0, len(token))
	for i := 0; i < len(token); i++ {
		switch c := token[i]; c {
		case '_':
			text = append(text, '.')
		case '=':
			value, err := strconv.ParseUint(token[i+1:min(i+3, len(token))], 16, 8)
			if err != nil || i+3 > len(token) {
				return "", fmt.Errorf("token %q: \"=\" needs two hex digits", token)
			}
			text = append(text, byte(value))
			i += 2
		default:
			text = append(text, c)
		}
	}
	return string(text), nil
}
