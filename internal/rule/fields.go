package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/text"
)

// The values that a rule keeps of its owners, as watch.fields names them.

const maxFields = 16

var fieldName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,62}$`)

func (r *Rule) checkFields(watch yamlfile.Place) {
	at, fields := watch.Key("fields"), r.Watch.Fields
	if len(fields) > maxFields {
		at.Errorf("a rule may keep %d fields, and this has %d", maxFields, len(fields))
	}
	for _, name := range fields.Names() {
		if !fieldName.MatchString(name) {
			at.Key(name).Errorf("a field's name has only letters, digits and underscores, and begins with a letter")
		}
		r.MayShow(at.Key(name), fields[name])
	}
	if slices.ContainsFunc(BasisOf(r.Watch.Where.OwnerReads()), isField) {
		watch.Key("where").Errorf("cannot read owner.fields, which are kept only of owners that match; read the object")
	}
}

// MayShow reports a value of the owners that would give a Secret away. Whoever may read events or tasks sees it.
func (r *Rule) MayShow(at yamlfile.Place, value expr.Value) {
	if !r.Watches(hub.Secrets.String()) {
		return
	}
	for _, read := range value.ObjectReads() {
		switch inData := len(read.Path) > 0 && read.Path[0] == "data"; {
		case !tellsOfSecret(read), inData && len(read.Path) == 1 && read.Presence:
		case !inData || len(read.Path) == 1:
			at.Errorf("the value is visible in events and tasks, so it may read a Secret's data only key by key, " +
				"as in base64.decode(object.data.server), and no annotation that copies the Secret")
		case !slices.Contains(r.visibleSecretKeys, read.Path[1]):
			at.Errorf("the value is visible in events and tasks; if the key %q of a Secret holds nothing secret, "+
				"list it under visibleSecretKeys at the top of the configuration file", read.Path[1])
		}
	}
}

func isField(part hub.Part) bool { return len(part.Path) > 0 && part.Path[0] == expr.FieldsRoot }

// resolveFields notes which fields the action reads, and turns those reads into reads of the owner.
func (r *Rule) resolveFields() {
	fields := r.Watch.Fields
	for _, part := range r.Reads {
		switch {
		case !isField(part):
		case len(part.Path) == 1:
			r.usedFields = append(r.usedFields, fields.Names()...)
		case fields[part.Path[1]].IsSet():
			r.usedFields = append(r.usedFields, part.Path[1])
		default:
			r.Place.Key("watch").Key("fields").Errorf("the action reads owner.fields.%s, which is not named here; %s",
				part.Path[1], text.Suggest(part.Path[1], fields.Names()))
		}
	}
	r.Reads = slices.DeleteFunc(r.Reads, isField)
	for _, name := range fields.Names() {
		r.Reads = append(r.Reads, BasisOf(fields[name].ObjectReads())...)
	}
}

// FieldsNeedContent reports whether a field reads more of an owner than its metadata.
func (r *Rule) FieldsNeedContent() bool {
	for _, field := range r.Watch.Fields {
		if field.NeedsContent() {
			return true
		}
	}
	return false
}

// FieldsOf evaluates the rule's fields for an owner.
func (r *Rule) FieldsOf(object *hub.Object) []events.Field {
	if len(r.Watch.Fields) == 0 {
		return nil
	}
	document, _ := object.Fields() // Without it, each field says that it has no value.
	return r.Watch.Fields.Of(document)
}

// Describe returns an owner's summary with the rule's fields.
func (r *Rule) Describe(object *hub.Object) events.Object {
	owner := object.Summary()
	owner.Fields = r.FieldsOf(object)
	return owner
}

// Vars returns an owner as the rule's expressions see it.
func (r *Rule) Vars(hubName string, owner events.Object) expr.Owner {
	return expr.Owner{Hub: hubName, Object: owner, Values: r.Watch.Fields.Values(owner.Fields)}
}

// MissingField returns why a field that the action reads has no value for an owner, or nil.
func (r *Rule) MissingField(owner events.Object) error {
	kept := r.Watch.Fields.Among(owner.Fields)
	for _, name := range r.usedFields {
		switch i := slices.IndexFunc(kept, func(field events.Field) bool { return field.Name == name }); {
		case i < 0:
			return errors.New("the field " + name + " was not kept of " + owner.String() + " as " + r.Watch.Fields[name].Source() +
				`: the owner went before the rule had this expression, or it had too many fields; "sexton scan" finds what it left`)
		case kept[i].Error != "":
			return fmt.Errorf("the field %s of %s has no value: %s", name, owner, kept[i].Error)
		}
	}
	return nil
}
