package metrics

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

var familyName = regexp.MustCompile(`^[\pL\pN_:.-]+$`)

// typeList names the types that a family describes, sorted and with commas between.
// It is a string so that it can be part of a subject, which is a map's key.
type typeList string

// anyType is for a family that describes every watched type.
const anyType typeList = ""

func (l typeList) includes(resource string) bool {
	for listed := range strings.SplitSeq(string(l), ",") {
		if listed == resource {
			return true
		}
	}
	return l == anyType
}

// typesOf returns the types that a family describes, if the proxy filters it.
func (s *Spec) typesOf(family string) (types typeList, filtered bool) {
	if slices.Contains(s.Families, family) {
		return anyType, true
	}
	types, filtered = s.described[family]
	return types, filtered
}

func checkFamilyNames(families []string, at yamlfile.Place) {
	for i, family := range families {
		if !familyName.MatchString(family) {
			at.Index(i).Errorf("%q is not a metric's name; patterns are not supported", family)
		}
	}
}

// checkFamiliesOf also fills in s.described.
func (s *Spec) checkFamiliesOf(r *rule.Rule, at yamlfile.Place) {
	if len(s.FamiliesOf) == 0 {
		return
	}
	watched, listed := sets.New[string](), sets.New[string]()
	for _, resource := range r.Watch.Resources {
		watched.Insert(resource.String())
	}
	byFamily := map[string][]string{}
	for _, written := range slices.Sorted(maps.Keys(s.FamiliesOf)) {
		families, at := s.FamiliesOf[written], at.Key(written)
		resource, err := hub.ParseResource(written)
		switch {
		case err != nil:
			at.Errorf("%w", err)
		case !watched.Has(resource.String()):
			at.Errorf("is not in watch.resources; %s", text.Suggest(written, sets.List(watched)))
		case len(families) == 0:
			at.Errorf("is empty; list the families that describe this type")
		}
		listed.Insert(resource.String())
		checkFamilyNames(families, at)
		for i, family := range families {
			if slices.Contains(s.Families, family) {
				at.Index(i).Errorf("%q is also in metrics.families, which is for every watched type; list it in one place", family)
			}
			byFamily[family] = append(byFamily[family], resource.String())
		}
	}
	if idle := watched.Difference(listed); idle.Len() > 0 && len(s.Families) == 0 && len(s.Pushgateways) == 0 {
		at.Errorf("has no families for %s; list some, or take the type out of watch.resources", text.List(sets.List(idle), 3))
	}
	s.described = map[string]typeList{}
	for family, resources := range byFamily {
		s.described[family] = typeList(strings.Join(sets.List(sets.New(resources...)), ","))
	}
}
