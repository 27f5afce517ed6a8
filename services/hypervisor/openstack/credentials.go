package openstack

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
)

// Source says where the credentials are. With no cloud named here or in
// OS_CLOUD, they come from the OS_* variables.
type Source struct {
	Cloud, CloudsFile string
	// These take precedence over the file and the variables.
	Region, Interface, CAFile string
}

func (s Source) cloud() string { return cmp.Or(s.Cloud, os.Getenv("OS_CLOUD")) }

// String names the cloud in receipts and messages.
func (s Source) String() string {
	name := "openstack"
	for _, part := range []string{s.cloud(), s.Region} {
		if part != "" {
			name += "/" + part
		}
	}
	return name
}

// origin names the credentials in an error.
func (s Source) origin() string {
	if s.cloud() == "" {
		return "the OS_* variables"
	}
	file := cmp.Or(s.CloudsFile, os.Getenv("OS_CLIENT_CONFIG_FILE"), "clouds.yaml")
	return fmt.Sprintf("cloud %q in %s", s.cloud(), file)
}

type credentials struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
}

// quotedYAML matches the pieces of a file that the YAML parser quotes in its
// errors. They may be secrets.
var quotedYAML = regexp.MustCompile("(?s)`.*`|anchor '.*'")

func (s Source) read() (c credentials, err error) {
	options, err := s.options()
	if err != nil {
		return c, err
	}
	// The parser panics on a cloud without an auth section. That cannot be checked first:
	// the section may come from any of three files, which only the parser finds and merges.
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("reading %s: it has no auth section", s.origin())
		}
	}()
	c.auth, c.endpoint, c.tls, err = clouds.Parse(options...)
	if err != nil {
		return c, fmt.Errorf("reading %s: %s", s.origin(), quotedYAML.ReplaceAllString(err.Error(), "(a value)"))
	}
	if c.auth.IdentityEndpoint == "" {
		return c, fmt.Errorf("reading %s: auth_url is missing", s.origin())
	}
	disambiguate(&c.auth)
	return c, nil
}

func (s Source) options() ([]clouds.ParseOption, error) {
	var options []clouds.ParseOption
	switch {
	case s.cloud() != "":
		options = append(options, clouds.WithCloudName(s.cloud()))
		if s.CloudsFile != "" {
			options = append(options, clouds.WithLocations(s.CloudsFile))
		}
	case s.CloudsFile != "":
		return nil, fmt.Errorf("no cloud of %s is chosen: set decommission.cloud or OS_CLOUD", s.CloudsFile)
	case os.Getenv("OS_AUTH_URL") == "":
		return nil, errors.New("there are no OpenStack credentials: " +
			"set decommission.cloud, OS_CLOUD, or OS_AUTH_URL with the other OS_* variables")
	default:
		file, err := json.Marshal(clouds.Clouds{Clouds: map[string]clouds.Cloud{"environment": fromEnvironment()}})
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", s.origin(), err)
		}
		options = append(options, clouds.WithCloudName("environment"), clouds.WithCloudsYAML(bytes.NewReader(file)))
	}
	if s.Region != "" {
		options = append(options, clouds.WithRegion(s.Region))
	}
	if s.Interface != "" {
		options = append(options, clouds.WithEndpointType(s.Interface))
	}
	return append(options, clouds.WithCACertPath(s.CAFile)), nil
}

// fromEnvironment reads an openrc's variables. Gophercloud's own reader does not
// know that a user and a project each have a domain.
func fromEnvironment() clouds.Cloud {
	env := func(name string) string { return os.Getenv("OS_" + name) }
	return clouds.Cloud{EndpointType: env("ENDPOINT_TYPE"), AuthInfo: &clouds.AuthInfo{
		AuthURL: env("AUTH_URL"), Token: env("TOKEN"),
		Username: env("USERNAME"), UserID: env("USER_ID"), Password: env("PASSWORD"),
		UserDomainName: env("USER_DOMAIN_NAME"), UserDomainID: env("USER_DOMAIN_ID"),
		ProjectName:       cmp.Or(env("PROJECT_NAME"), env("TENANT_NAME")),
		ProjectID:         cmp.Or(env("PROJECT_ID"), env("TENANT_ID")),
		ProjectDomainName: env("PROJECT_DOMAIN_NAME"), ProjectDomainID: env("PROJECT_DOMAIN_ID"),
		DomainName: env("DOMAIN_NAME"), DomainID: env("DOMAIN_ID"),
		SystemScope: env("SYSTEM_SCOPE"), TrustID: env("TRUST_ID"),
		ApplicationCredentialID:     env("APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   env("APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: env("APPLICATION_CREDENTIAL_SECRET"),
	}}
}

// disambiguate settles what the openstack command accepts and gophercloud
// refuses: a thing given by both id and name, no domain, or an application
// credential beside a project.
func disambiguate(auth *gophercloud.AuthOptions) {
	oneDomain := func(id, name *string) {
		if *id != "" || *name == "" {
			*id, *name = cmp.Or(*id, "default"), ""
		}
	}
	if auth.UserID != "" || auth.Username == "" {
		auth.Username, auth.DomainID, auth.DomainName = "", "", ""
	} else {
		oneDomain(&auth.DomainID, &auth.DomainName)
	}
	switch {
	case auth.ApplicationCredentialSecret != "":
		auth.Password, auth.Scope = "", &gophercloud.AuthScope{}
	case auth.Scope != nil && auth.Scope.ProjectName != "":
		oneDomain(&auth.Scope.DomainID, &auth.Scope.DomainName)
	}
}
