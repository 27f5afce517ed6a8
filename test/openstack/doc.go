// Package openstack holds the tests that run against two clouds: the stand-in, and
// with the build tag "openstack" the real one that run.sh starts.
package openstack
