package expr

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"

	"github.com/sexton-hq/sexton/internal/text"
)

// MaxValue bounds a Value's text, and also the expression, which is stored beside it.
const MaxValue = 1 << 10

// Value is an expression over "object" alone that gives one value. The zero value is unset.
type Value struct{ program }

// UnmarshalText compiles the expression.
func (v *Value) UnmarshalText(source []byte) (err error) {
	written := strings.TrimSpace(string(source))
	if len(written) > MaxValue {
		return fmt.Errorf("the expression is longer than %d bytes", MaxValue)
	}
	if strings.HasPrefix(written, "${") {
		return errors.New("this is an expression, not a template; write it without ${...}, as in object.spec.domain")
	}
	v.program, err = compile(valueScope, written, nil)
	if err == nil && len(v.ObjectReads()) == 0 {
		err = fmt.Errorf("%q reads nothing of the object, so it would be the same for all", written)
	}
	return err
}

// Text evaluates the expression. Bytes, whole numbers, booleans and times are written out.
// null and an optional without a value give "".
func (v Value) Text(object map[string]any) (string, error) {
	result, _, err := v.Eval(map[string]any{"object": object})
	if err != nil {
		return "", fmt.Errorf("%s: %s (write .? before a key that may be missing)", v.source, text.Clip(err.Error(), 200))
	}
	if optional, ok := result.(*types.Optional); ok {
		result = types.NullValue
		if optional.HasValue() {
			result = optional.GetValue()
		}
	}
	var value string
	switch result := result.(type) {
	case types.Null:
	case types.String:
		value = string(result)
	case types.Bytes:
		value = string(result)
	case types.Int, types.Uint, types.Bool:
		value = fmt.Sprint(result.Value())
	case types.Timestamp:
		value = result.UTC().Format(time.RFC3339)
	default:
		return "", fmt.Errorf("%s gives a %s, and not one piece of text", v.source, result.Type().TypeName())
	}
	if len(value) > MaxValue || !utf8.ValidString(value) {
		return "", fmt.Errorf("%s gives more than %d bytes, or bytes that are no text", v.source, MaxValue)
	}
	return value, nil
}
