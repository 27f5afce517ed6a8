package config

// IsSet reports whether the file has a value here, if only an empty one.
func (p Place) IsSet() bool { return p.node != nil }
