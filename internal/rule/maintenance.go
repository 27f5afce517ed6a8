package rule

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxState bounds a state that is read from an annotation or a field.
const maxState = 1 << 10

// Maintenance says where an owner keeps its maintenance state. One place is set.
type Maintenance struct {
	Field      string `yaml:"field" doc:"The state is in this field, written as a dotted path such as spec.maintenance. Give only one of field, label, annotation and condition."`
	Label      string `yaml:"label" doc:"The state is the value of the label with this key."`
	Annotation string `yaml:"annotation" doc:"The state is the value of the annotation with this key."`
	Condition  string `yaml:"condition" doc:"The state is True while the condition of this type is true."`
	ReadOnly   bool   `yaml:"readOnly" doc:"With true, Sexton refuses maintenance requests that would write the state. Default: false, except with the maintenance action."`
}

// Source names the place, such as "field:spec.maintenance".
func (m *Maintenance) Source() string {
	switch {
	case m == nil:
		return ""
	case m.Field != "":
		return "field:" + m.Field
	case m.Label != "":
		return "label:" + m.Label
	case m.Annotation != "":
		return "annotation:" + m.Annotation
	}
	return "condition:" + m.Condition
}

// Check reports anything but exactly one valid place.
func (m *Maintenance) Check(at yamlfile.Place) {
	places := []string{m.Field, m.Label, m.Annotation, m.Condition}
	places = slices.DeleteFunc(places, func(s string) bool { return s == "" })
	switch {
	case len(places) != 1:
		at.Errorf("needs exactly one of field, label, annotation and condition")
	case m.Field != "" && slices.Contains(strings.Split(m.Field, "."), ""):
		at.Key("field").Errorf("%q is not a path like spec.maintenance", m.Field)
	case strings.HasPrefix(m.Field, "data."):
		at.Key("field").Errorf("the state goes into events, so it cannot come from an object's data")
	case m.Field == "":
		at.QualifiedName(places[0])
	}
}

// Read returns an object's state, or "". A condition's state is "True" while it is true.
func (m *Maintenance) Read(object *hub.Object) string {
	switch {
	case m == nil:
	case m.Label != "":
		return object.Labels[m.Label]
	case m.Annotation != "":
		return text.Clip(object.Annotations[m.Annotation], maxState)
	case m.Condition != "":
		if object.Condition(m.Condition).Status == metav1.ConditionTrue {
			return string(metav1.ConditionTrue)
		}
	default:
		value, _, _ := unstructured.NestedFieldNoCopy(object.Content, strings.Split(m.Field, ".")...)
		if set, _ := value.(bool); set {
			return strconv.FormatBool(set)
		}
		state, _ := value.(string)
		return text.Clip(state, maxState)
	}
	return ""
}

// IsState reports whether Sexton could write a state to any kind of place.
func IsState(state string) bool { return len(validation.IsValidLabelValue(state)) == 0 }
