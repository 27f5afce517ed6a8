package config

import "github.com/sexton-hq/sexton/internal/config/yamlfile"

// Schema describes the file, with all that the parts of this build add to it.
func (c Catalog) Schema() *yamlfile.Schema {
	file := yamlfile.SchemaOf[settings]("Sexton's configuration file.")
	file.Values = map[string]*yamlfile.Schema{"^x-": {Description: "Ignored, as a home for anchors."}}
	file.Properties["rules"] = listOf(c.Catalog.Schema(), "Each rule says which objects to watch, and the one action to take when they go.")
	looking := yamlfile.SchemaOf[discover]("With this key, Sexton also takes rules and hubs from objects on a cluster.")
	looking.Properties["credentials"] = listOf(c.OfferSchema(),
		"The credentials that a rule may ask for by name. An entry's section for an action is merged over the rule's.")
	file.Properties["discover"] = looking
	for key, section := range c.Sections {
		file.Properties[key] = section.Schema
	}
	return file
}

func listOf(item *yamlfile.Schema, description string) *yamlfile.Schema {
	return &yamlfile.Schema{Description: description, Types: []string{"array", "null"}, Items: item}
}
