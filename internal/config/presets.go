package config

// PresetResources returns the types that a preset watches. It works also for a
// preset that is not a valid rule until the user adds settings.
func (c Catalog) PresetResources(name string) (resources []Resource) {
	preset, err := c.preset(name)
	if err != nil {
		return nil
	}
	if listed := lookup(lookup(preset, "watch"), "resources"); listed != nil {
		for _, item := range listed.Content {
			if resource, err := ParseResource(item.Value); err == nil {
				resources = append(resources, resource)
			}
		}
	}
	return resources
}

// Bare returns a configuration with the default hub and no rules, for a command
// that is given nothing but a kubeconfig.
func Bare() *Config { return &Config{Hubs: []Hub{{Name: DefaultHub, MaxInFlight: 8}}} }
