//go:build openstack

package openstack

import "github.com/sexton-hq/sexton/test/openstack/cloudlab"

var newCloud = cloudlab.Real
