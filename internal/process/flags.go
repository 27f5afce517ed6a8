package process

// Flags are the settings of one process, as opposed to those of the deployment.
type Flags struct {
	// DataDir is the process's own folder.
	DataDir string
	// Listen is the address to serve HTTP on.
	Listen string
	// TLSCert and TLSKey are PEM files. With them, the address serves only HTTPS.
	TLSCert, TLSKey string
	// TokensFile lists the API's named tokens.
	TokensFile string
	// RateLimit is how many requests a second the API takes from one token.
	RateLimit int
}
