// Image builds Sexton's OCI image with no container engine. Run it from the repository's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	version, architectures, out, push, root string
	trimPaths                               bool
}

func main() {
	var o options
	flag.StringVar(&o.version, "version", "dev", "what the binary calls itself")
	flag.StringVar(&o.architectures, "arch", "amd64,arm64", "the architectures")
	flag.StringVar(&o.out, "out", "dist/image", "the folder for the image, as an OCI layout")
	flag.StringVar(&o.push, "push", "", "also push it as REGISTRY/NAME:TAG, with Docker's or Podman's login")
	flag.StringVar(&o.root, "root", "", "only write the files of one architecture into this folder, for the Dockerfile")
	flag.BoolVar(&o.trimPaths, "trimpath", true, "leave this machine's paths out of the binary, which compiles everything anew")
	flag.Parse()
	if err := o.run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	if o.root != "" {
		return o.writeRoot(ctx, o.root, o.architectures)
	}
	// A name without a registry would mean a public one.
	target, err := name.NewTag(o.push, name.StrictValidation)
	if o.push != "" && err != nil {
		return fmt.Errorf("%q is not REGISTRY/NAME:TAG: %w", o.push, err)
	}
	var index v1.ImageIndex = empty.Index
	for arch := range strings.SplitSeq(o.architectures, ",") {
		fmt.Fprintln(os.Stderr, "Building the image for", arch)
		image, err := o.build(ctx, arch)
		if err != nil {
			return err
		}
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	folder, err := layout.Write(o.out, empty.Index)
	if err == nil {
		err = folder.AppendIndex(index)
	}
	if err == nil && o.push != "" {
		err = remote.WriteIndex(target, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	digest, failure := index.Digest()
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	_, err = fmt.Println(strings.TrimPrefix(o.push+"@"+digest.String(), "@"))
	return err
}
