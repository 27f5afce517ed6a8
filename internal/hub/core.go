package hub

// Kubernetes' own types that several packages read.
var (
	Namespaces = Resource{Plural: "namespaces"}
	ConfigMaps = Resource{Plural: "configmaps"}
	Events     = Resource{Plural: "events"}
	Secrets    = Resource{Plural: "secrets"}
	Pods       = Resource{Plural: "pods"}
	Services   = Resource{Plural: "services"}
	Claims     = Resource{Plural: "persistentvolumeclaims"}
	Volumes    = Resource{Plural: "persistentvolumes"}
)
