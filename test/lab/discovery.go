package lab

import (
	"encoding/base64"
	"fmt"
	"os"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/internal/discover"
)

// CleanupRule is the kind of Sexton's own rules.
var CleanupRule = Kind{Group: "sexton.dev", Version: "v1alpha1", Plural: "cleanuprules", Kind: "CleanupRule"}

// CleanupRuleCRD returns what "sexton crds" prints.
func CleanupRuleCRD() (*apiextensionsv1.CustomResourceDefinition, error) {
	printed, err := Run(nil, "crds")
	if err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	return crd, yaml.UnmarshalStrict([]byte(printed), crd)
}

// Manifest returns the text of a CleanupRule. spec is a YAML map in braces.
func Manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: sexton.dev/v1alpha1\nkind: CleanupRule\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

// WaitRule waits until a CleanupRule's condition has this reason for its present generation.
func (o Object) WaitRule(reason string) discover.Status {
	o.hub.t.Helper()
	return o.WaitRuleThat("to be "+reason, func(s discover.Status) bool { return s.Ready().Reason == reason })
}

// WaitRuleThat waits until the status of a CleanupRule's present generation passes.
func (o Object) WaitRuleThat(what string, passes func(discover.Status) bool) (status discover.Status) {
	o.hub.t.Helper()
	passed := false
	defer func() {
		if !passed {
			o.hub.t.Logf("the last status of %s: %+v", o, status)
		}
	}()
	o.WaitFor(what, func(current *unstructured.Unstructured) bool {
		status = discover.Status{}
		written, _ := current.Object["status"].(map[string]any)
		Check(o.hub.t, runtime.DefaultUnstructuredConverter.FromUnstructured(written, &status))
		return status.ObservedGeneration == current.GetGeneration() && passes(status)
	})
	passed = true
	return status
}

// Kubeconfig returns a part for a Secret that has a kubeconfig file under a key.
func Kubeconfig(t T, key, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	Check(t, err)
	return fmt.Sprintf("data: {%q: %s}", key, base64.StdEncoding.EncodeToString(content))
}
