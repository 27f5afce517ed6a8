package service

// Flags are the settings of one process, as opposed to those of the deployment.
type Flags struct {
	// DataDir is the process's own folder.
	DataDir string
	// Listen is the address to serve HTTP on.
	Listen string
}
