package hub

// What Go spends on an object, a map and one value, beside their text. These are estimates.
const (
	objectOverhead = 700
	mapOverhead    = 300
	valueOverhead  = 48
)

// Footprint returns about how many bytes of memory the object takes.
func (o *Object) Footprint() int64 {
	size := objectOverhead + len(o.Name) + len(o.stored) + mapOverhead*len(o.OwnerReferences) + footprint(o.Content)
	for _, finalizer := range o.Finalizers {
		size += valueOverhead + len(finalizer)
	}
	for _, pairs := range []map[string]string{o.Labels, o.Annotations} {
		size += mapOverhead
		for key, value := range pairs {
			size += valueOverhead + len(key) + len(value)
		}
	}
	return int64(size)
}

func footprint(value any) (size int) {
	switch value := value.(type) {
	case string:
		size = len(value)
	case []any:
		for _, item := range value {
			size += footprint(item)
		}
	case map[string]any:
		size = mapOverhead
		for key, field := range value {
			size += len(key) + footprint(field)
		}
	}
	return size + valueOverhead
}
