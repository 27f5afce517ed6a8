package main

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binary  = "usr/local/bin/sexton"
	dataDir = "var/lib/sexton"
	user    = 65532
)

// settings are those of the Dockerfile's last stage.
var settings = v1.Config{
	Env:  []string{"PATH=/usr/local/bin", "SEXTON_DATA_DIR=/" + dataDir},
	User: "65532:65532", ExposedPorts: map[string]struct{}{"8470/tcp": {}},
	Entrypoint: []string{"sexton"}, Cmd: []string{"--help"},
}

// writeRoot writes the image's files into a folder.
func (o options) writeRoot(ctx context.Context, root, arch string) error {
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	compile := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-trimpath=", o.trimPaths), "-buildvcs=false", //nolint:gosec // The user's flags.
		"-o", filepath.Join(root, binary),
		"-ldflags", "-s -w -X github.com/sexton-hq/sexton/internal/cli.version="+o.version, "./cmd/sexton")
	compile.Env, compile.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch), os.Stderr
	err = errors.Join(compile.Run(), os.MkdirAll(filepath.Join(root, dataDir), 0o700))
	for name, content := range map[string][]byte{"LICENSE": license, "etc/ssl/certs/ca-certificates.crt": authorities()} {
		path := filepath.Join(root, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	return errors.Join(err, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chmod(filepath.Join(root, name), modeOf(name, entry))
	}))
}

// modeOf does not depend on the builder's umask.
func modeOf(name string, entry fs.DirEntry) fs.FileMode {
	switch {
	case name == dataDir:
		return 0o770 // The group may write, so any user ID works together with its group.
	case name == binary || entry.IsDir():
		return 0o755
	}
	return 0o644
}

// authorities returns Mozilla's roots, so that an image does not trust what its builder's machine does. A PEM file
// cannot say that a root is trusted only in part, so those are left out.
func authorities() (encoded []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return encoded
}

// build returns the image of one architecture. It has no times in it, so the same source gives the same digest.
func (o options) build(ctx context.Context, arch string) (v1.Image, error) {
	root, err := os.MkdirTemp("", "sexton-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(root)
	if err := o.writeRoot(ctx, root, arch); err != nil {
		return nil, err
	}
	packed, err := pack(os.DirFS(root))
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: settings, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func pack(root fs.FS) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		header := &tar.Header{Name: name, Mode: int64(modeOf(name, entry))}
		if strings.HasPrefix(dataDir, name) { // The folders above it too, as the Dockerfile has them.
			header.Uid, header.Gid = user, user
		}
		if entry.IsDir() {
			header.Name, header.Typeflag = name+"/", tar.TypeDir
			return archive.WriteHeader(header)
		}
		content, err := fs.ReadFile(root, name)
		header.Size = int64(len(content))
		if err = errors.Join(err, archive.WriteHeader(header)); err == nil {
			_, err = archive.Write(content)
		}
		return err
	})
	err = errors.Join(err, archive.Close())
	return packed.Bytes(), err
}
