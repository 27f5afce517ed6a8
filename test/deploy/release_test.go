//go:build deploy

package deploy

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sexton-hq/sexton/test/lab"
)

// release is the chart, really installed on the lab's cluster. That has no
// kubelet, so start plays the part.
type release struct {
	name, namespace string

	t      *testing.T
	admin  client.Client
	env    []string
	claims string
}

func newRelease(t *testing.T, h *lab.Hub) *release {
	r := &release{name: "sexton", namespace: restrictedNamespace(h), t: t, admin: administrator(t), claims: t.TempDir()}
	r.env = []string{"KUBECONFIG=" + lab.WriteFile(t, "kubeconfig", string(cluster.Env.KubeConfig)), "HELM_NAMESPACE=" + r.namespace}
	return r
}

// apply installs or upgrades the release, and returns what Helm prints.
func (r *release) apply(flags ...string) string {
	r.t.Helper()
	return mustRun(r.t, r.env, "helm", append([]string{"upgrade", "--install", r.name, chart}, flags...)...)
}

func (r *release) get(name string, into client.Object) {
	r.t.Helper()
	lab.Check(r.t, r.admin.Get(r.t.Context(), client.ObjectKey{Namespace: r.namespace, Name: name}, into))
}

func (r *release) createSecret(name string, files map[string]string) {
	r.t.Helper()
	lab.Check(r.t, r.admin.Create(r.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name}, StringData: files}))
}

// pod is a process that was started from a Deployment's template.
type pod struct {
	*lab.Sexton
	template corev1.PodTemplateSpec
	// client sends the probes.
	client *http.Client
}

// start runs one replica of a Deployment with its volumes, as its service account.
func (r *release) start(name string) pod {
	r.t.Helper()
	var deployment appsv1.Deployment
	r.get(name, &deployment)
	spec := deployment.Spec.Template.Spec
	folders := map[string]string{}
	for _, volume := range spec.Volumes {
		folders[volume.Name] = r.mount(volume)
	}
	mountsOf := func(container corev1.Container) map[string]string {
		mounts := map[string]string{}
		for _, mount := range container.VolumeMounts {
			mounts[mount.MountPath] = folders[mount.Name]
		}
		return mounts
	}
	for _, first := range spec.InitContainers {
		mustRun(r.t, nil, first.Command[0], relocate(mountsOf(first), first.Command[1:])...)
	}
	container, mounts := spec.Containers[0], mountsOf(spec.Containers[0])
	// The container's flags come after the lab's, and so replace them.
	s := lab.NewSexton(r.t, "", relocate(mounts, container.Args)...)
	s.DataDir = mounts["/var/lib/sexton"]
	for _, variable := range container.Env {
		s.Env = append(s.Env, relocate(mounts, []string{variable.Name + "=" + variable.Value})...)
	}
	if *spec.AutomountServiceAccountToken {
		s.Env = append(s.Env, "KUBECONFIG="+r.kubeconfig(spec.ServiceAccountName))
	}
	s.Launch()
	return pod{Sexton: s, template: deployment.Spec.Template, client: http.DefaultClient}
}

func secretsOf(volume corev1.Volume) (names []string) {
	if volume.Secret != nil {
		names = append(names, volume.Secret.SecretName)
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			names = append(names, source.Secret.Name)
		}
	}
	return names
}

// mount returns a folder with the volume's content.
func (r *release) mount(volume corev1.Volume) string {
	r.t.Helper()
	if claim := volume.PersistentVolumeClaim; claim != nil {
		r.get(claim.ClaimName, &corev1.PersistentVolumeClaim{})
		return filepath.Join(r.claims, claim.ClaimName)
	}
	dir, files := r.t.TempDir(), map[string][]byte{}
	for _, name := range secretsOf(volume) {
		var secret corev1.Secret
		r.get(name, &secret)
		maps.Copy(files, secret.Data)
	}
	for name, content := range files {
		lab.Check(r.t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

// kubeconfig stands in for the token that a kubelet would mount.
func (r *release) kubeconfig(account string) string {
	r.t.Helper()
	request, path := &authenticationv1.TokenRequest{}, filepath.Join(r.t.TempDir(), "kubeconfig")
	lab.Check(r.t, r.admin.SubResource("token").Create(r.t.Context(),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: account}}, request))
	lab.Check(r.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"pod": {Server: cluster.Config.Host, CertificateAuthorityData: cluster.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: request.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	}, path))
	return path
}

func (p pod) passes(probe *corev1.Probe) bool {
	_, address, _ := strings.Cut(p.URL, "://")
	url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + address + probe.HTTPGet.Path
	status, _ := fetch(p.client, url)
	return status == http.StatusOK && probe.HTTPGet.Port.StrVal == p.template.Spec.Containers[0].Ports[0].Name
}

func (p pod) live() bool { return p.passes(p.template.Spec.Containers[0].LivenessProbe) }

func (p pod) ready() bool { return p.passes(p.template.Spec.Containers[0].ReadinessProbe) }
